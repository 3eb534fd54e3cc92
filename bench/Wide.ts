/** Every call on a small input and on a large one. It has no targets: it looks for what grows that should not. */
import { spawn } from "node:child_process"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import * as Agents from "@torpor/adapters/Agents"
import * as LiveHost from "@torpor/adapters/testing/LiveHost"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import type { Benchmark } from "./Benchmark.ts"
import * as Race from "./Race.ts"
import type { Row } from "./Row.ts"
import * as Scale from "./Scale.ts"
import * as Site from "./Site.ts"
import * as Surfaces from "./Surfaces.ts"

const ROUNDS = { rounds: 3, warmUp: 0 }
const PROCESSES = 2000
const STREAMS = 50

const begin = Effect.fnUntraced(function* (name: string, open: Surfaces.Open, agent: Sandbox.Agent) {
  const idleEvidence = Agents.builtins.get(agent)?.proven ? "agent" : "processes"
  const site = yield* Site.make({ agent, config: { agents: { [agent]: { idleEvidence } } } })
  const { ask, calls } = yield* open(site, agent)
  yield* ask("hello")
  const subject = ({ run, ...rest }: Surfaces.Call): Race.Subject => ({
    ...rest,
    name,
    sandbox: site.sandbox,
    inProcess: true,
    run: () => run,
  })
  return { site, ask, calls, subject }
})
type Side = Effect.Success<ReturnType<typeof begin>>

const compare = (title: string, small: Side, large: Side) =>
  Effect.forEach(Arr.zip(Rec.toEntries(small.calls), Rec.values(large.calls)), ([[name, few], many]) =>
    Race.run(ROUNDS, { baseline: small.subject(few), torpor: large.subject(many) }).pipe(
      Effect.map((figures): Row => ({ measure: `${title}: ${name}`, unit: "ms", ...figures })),
    ),
  )

/** The two largest turns that make a history long are timed too, once each. */
const lengthen = Effect.fnUntraced(function* (title: string, { ask, subject }: Side) {
  for (let turn = 0; turn < 30; turn++) yield* ask(`Turn ${turn}. ${"More words. ".repeat(200)}`)
  const turn = (name: string, text: string) =>
    Race.run({ rounds: 1, warmUp: 0 }, { torpor: subject({ run: ask(text) }) }).pipe(
      Effect.map((figures): Row => ({ measure: `${title}: ${name}`, unit: "ms", ...figures })),
    )
  return [yield* turn("4 MB of tool output", "run: seq 600000"), yield* turn("20,000 chunks", "chunks: 20000")]
})

const history = Effect.fnUntraced(function* (title: string, open: Surfaces.Open, agent: Sandbox.Agent, copies = 0) {
  const [small, large] = [yield* begin("small", open, agent), yield* begin("large", open, agent)]
  const turns = yield* lengthen(title, large)
  Scale.multiply(large.site.home.storeFile, copies)
  return [...turns, ...(yield* compare(title, small, large))]
})

/** They start after the agent, so that it is not enough to skip what is older. They end with the Scope. */
const crowd = Effect.acquireRelease(
  Effect.sync(() => Arr.makeBy(PROCESSES, () => spawn("/bin/sleep", ["600"], { env: {}, stdio: "ignore" }))),
  (children) => Effect.sync(() => children.forEach((child) => child.kill("SIGKILL"))),
)

/** The subjects cannot take turns here: all calls run on the quiet machine, and then on the crowded one. */
const crowded = Effect.fnUntraced(function* (title: string, open: Surfaces.Open) {
  const { calls, subject } = yield* begin("few processes", open, "claude-code")
  // Calls that wake the agent come last, as the new one is younger than the crowd.
  const entries = Rec.toEntries(calls).toSorted(([, a], [, b]) => Object.keys(a).length - Object.keys(b).length)
  const all = Effect.forEach(entries, ([, call]) => Race.run(ROUNDS, { figure: subject(call) }))
  const [few, many] = [yield* all, yield* Effect.scoped(Effect.andThen(crowd, all))]
  return Arr.zipWith(entries, Arr.zip(few, many), ([name], [baseline, torpor]): Row => ({
    measure: `${title}: ${name}`,
    unit: "ms",
    baseline: baseline.figure,
    torpor: { ...torpor.figure, name: "many processes" },
  }))
})

const streams: Benchmark = Effect.gen(function* () {
  const { start, sandbox } = yield* LiveHost.make({ agent: "claude-code", bins: Site.bins })
  const threads = yield* Effect.replicateEffect(
    Effect.tap(start(), ({ ask }) => ask("hello")),
    STREAMS,
  )
  const subject = (name: string, concurrency: number): Race.Subject => ({
    name,
    sandbox,
    inProcess: true,
    run: () => Effect.forEach(threads, ({ ask }) => ask("chunks: 2000"), { concurrency }),
  })
  const figures = yield* Race.run(
    { rounds: 1 },
    { baseline: subject("one by one", 1), torpor: subject("at once", STREAMS) },
  )
  return [{ measure: `${STREAMS} threads stream 2,000 chunks each, at once`, unit: "ms", ...figures }]
})

const surfaces = { layers: Surfaces.layers, promises: Surfaces.promises, cli: Surfaces.cli, proxy: Surfaces.editor }

export const benchmarks: Record<string, Benchmark> = Object.fromEntries([
  ...Rec.keys(Sandbox.recipes).map((agent) => [
    `long-${agent}`,
    history(`${agent}, long history`, Surfaces.layers, agent),
  ]),
  ...Rec.toEntries(surfaces).flatMap(([name, open]) => [
    [`large-${name}`, history(`${name}, long history and 100,000 threads`, open, "claude-code", Scale.STORED)],
    [`crowded-${name}`, crowded(`${name}, 2,000 processes`, open)],
  ]),
  ["streams", streams],
])
