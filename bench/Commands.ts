/** The `torpor` command beside acpx. */
import * as Effect from "effect/Effect"
import * as Benchmark from "./Benchmark.ts"
import * as Race from "./Race.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

const THREADS = 5

/** It is given the installed adapter. Its built-in `claude` may go through npx, which would slow it. */
const acpx = (...args: Site.Command) => ["acpx", "--agent", "claude-agent-acp", ...args]

interface Tool {
  readonly name: string
  readonly create: (thread: string) => ReadonlyArray<Site.Command>
  readonly send: (thread: string) => Site.Command
}

/** acpx keeps a session's agent in a queue owner, which leaves after `ttl` idle seconds. */
const peer = (ttl: number): Tool => ({
  name: "acpx",
  create: (thread) => [acpx("sessions", "new", "--name", thread)],
  send: (thread) => acpx("--ttl", `${ttl}`, "prompt", "-s", thread, "hello"),
})

const ours: Tool = { name: "torpor", create: () => [], send: (thread) => Site.torpor("send", "-t", thread, "hello") }

const begin = (site: Site.Site, { create, send }: Tool, thread: string) =>
  Effect.forEach([...create(thread), send(thread)], (command) => site.run(command))

const load = (tool: Tool): Benchmark.Load => ({
  name: tool.name,
  fill: (site) => Effect.forEach(Array(THREADS).keys(), (index) => begin(site, tool, `thread-${index}`)),
})

export const memory: Benchmark.Benchmark = Benchmark.memory(
  `${THREADS} loaded CLI threads`,
  Row.times(1 / 3),
  load(peer(300)),
  load(ours),
)

const waking = Effect.fnUntraced(function* (tool: Tool, unload: ReadonlyArray<Site.Command>, left: number) {
  const site = yield* Site.make()
  const rest = Effect.andThen(
    Effect.forEach(unload, (command) => site.run(command)),
    site.drained(left),
  )
  yield* Effect.andThen(begin(site, tool, "main"), rest)
  return {
    name: tool.name,
    sandbox: site.sandbox,
    run: (mark) => site.run(tool.send("main"), { text: Site.REPLY, mark }),
    after: Effect.andThen(Site.resumed(site), rest),
  } satisfies Race.Subject
})

export const wake: Benchmark.Benchmark = Effect.gen(function* () {
  const subjects = yield* Effect.all({
    baseline: waking(peer(1), [], 0),
    unloaded: waking(ours, [Site.torpor("unload", "main")], 1),
    stopped: waking(ours, [Site.torpor("stop")], 0),
  })
  const { baseline, unloaded, stopped } = yield* Race.run({ rounds: 5 }, subjects)
  const measure = "Command to first text, after an unload"
  return [
    { measure, unit: "ms", baseline, torpor: unloaded, target: Row.times(1 / 4) },
    { measure: `${measure} and with no daemon`, unit: "ms", baseline, torpor: stopped },
  ]
})

const loaded = Effect.fnUntraced(function* (tool: Tool, cached = false) {
  const site = yield* Site.make({ cached })
  yield* Effect.andThen(begin(site, tool, "main"), Usage.quiet(site.sandbox))
  const subject = { name: tool.name, sandbox: site.sandbox }
  const toExit = (command: Site.Command, text: string): Race.Subject => ({
    ...subject,
    run: () => site.run(command, { text, mark: () => {} }),
  })
  const toText: Race.Subject = { ...subject, run: (mark) => site.run(tool.send("main"), { text: Site.REPLY, mark }) }
  return { toExit, toText, send: toExit(tool.send("main"), Site.REPLY) }
})

export const warm: Benchmark.Benchmark = Effect.gen(function* () {
  const [theirs, helped, own] = [yield* loaded(peer(300)), yield* loaded(peer(300), true), yield* loaded(ours)]
  const exit = yield* Race.run({ rounds: 5 }, { baseline: theirs.send, torpor: own.send })
  const text = yield* Race.run({ rounds: 5, warmUp: 0 }, { baseline: theirs.toText, torpor: own.toText })
  const status = acpx("status", "-s", "main")
  const { cached, ...ps } = yield* Race.run(
    { rounds: 21 },
    {
      baseline: { ...theirs.toExit(status, "pid"), name: "acpx status" },
      cached: { ...helped.toExit(status, "pid"), name: "the same, given a compile cache" },
      torpor: own.toExit(Site.torpor("ps"), "idle"),
    },
  )
  return [
    { measure: "Command to exit, warm turn", unit: "ms", ...exit, target: Row.times(1 / 6) },
    { measure: "Command to first text, warm turn", unit: "ms", ...text },
    { measure: "`torpor ps`", unit: "ms", ...ps, target: Row.times(1 / 2) },
    { measure: "`torpor ps`", unit: "ms", ...ps, baseline: cached },
  ]
})
