/**
 * What the editor proxy costs and saves, beside plain claude-agent-acp in the same run. The two take turns, so that a
 * busy machine slows them alike. It needs `npm run build`, and the agents that `npm run test:agents` installs.
 *
 *   node bench/proxy.ts [ROUNDS] [TORPOR.JS]
 */
import { spawn } from "node:child_process"
import { loadavg } from "node:os"
import { join, resolve } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { eventually } from "../packages/adapters/src/testing/LiveHost.ts"
import * as MockModel from "../packages/adapters/src/testing/MockModel.ts"
import * as Sandbox from "../packages/adapters/src/testing/Sandbox.ts"
import * as Witness from "../packages/adapters/src/testing/Witness.ts"
import { connect } from "../packages/cli/test/proxyClient.ts"
import * as Linux from "../packages/core/src/process/Linux.ts"

const rounds = Number(process.argv[2] ?? 7)
const torpor = resolve(process.argv[3] ?? join(import.meta.dirname, "../dist/cli/torpor.js"))
const bins = [join(import.meta.dirname, "../agents/node_modules/.bin")]

const SESSIONS = 10
const CHUNKS = 20_000
/** V8 gives memory back some seconds after a process falls silent. Both sides get that time. */
const REST_S = 30

const start = Effect.fnUntraced(function* (command: ReadonlyArray<string>) {
  const model = yield* MockModel.make()
  const sandbox = yield* Sandbox.make({ agent: "claude-acp", modelUrl: model.url, bins })
  yield* Effect.addFinalizer(() => Witness.clear(sandbox))
  const [file, ...args] = [...command, "claude-agent-acp"]
  const env = { ...sandbox.env, TORPOR_HOME: join(sandbox.home, "torpor") }
  const child = spawn(file, args, { cwd: sandbox.cwd, env })
  child.stderr.resume()
  const client = connect(child)
  yield* client.initialize()
  return { ...client, session: client.open(sandbox.cwd), pids: Witness.pids(sandbox) }
})

type Side = Effect.Success<ReturnType<typeof start>>

const both = (idleTimeout: string) =>
  Effect.all([
    start([]),
    start([process.execPath, torpor, "acp", "--mode", "enforce", "--idle-timeout", idleTimeout, "--"]),
  ])

const median = (values: ReadonlyArray<number>) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN

const report = (name: string, unit: string, [plain = NaN, proxy = NaN]: ReadonlyArray<number>) =>
  Console.log(
    `${name}: plain ${plain.toFixed(1)} ${unit}, proxy ${proxy.toFixed(1)} ${unit}; ` +
      `ratio ${(proxy / plain).toFixed(3)}, difference ${(proxy - plain).toFixed(1)} ${unit}; load ${loadavg()[0]?.toFixed(1)}`,
  )

/** The median time of a turn on each side. The first round warms up, and who goes first alternates. */
const race = Effect.fnUntraced(function* (
  sides: ReadonlyArray<Side>,
  text: string,
  count: number,
  turnsPerSession: number,
) {
  const runners = sides.map((side) => ({ side, id: "", times: new Array<number>() }))
  for (let round = 0; round <= count; round++) {
    for (const runner of round % 2 === 0 ? runners : runners.toReversed()) {
      const { side, times } = runner
      if (round % turnsPerSession === 0) {
        if (round > 0) yield* side.request("session/close", { sessionId: runner.id })
        runner.id = yield* side.session
        yield* side.ask(runner.id, "hello")
      }
      yield* Effect.sleep(100)
      side.frames.length = side.lines.length = 0
      const began = performance.now()
      const reply = yield* side.ask(runner.id, text)
      if (round > 0) times.push(performance.now() - began)
      if (text.startsWith("chunks") && reply.split(" ").length !== CHUNKS + 1) throw new Error("Chunks were lost.")
    }
  }
  return runners.map(({ times }) => median(times))
})

const speed = Effect.gen(function* () {
  const sides = yield* both("10m")
  yield* report("A warm turn", "ms", yield* race(sides, "hello", rounds * 10, Infinity))
  yield* report(`${CHUNKS} chunks`, "ms", yield* race(sides, `chunks: ${CHUNKS}`, rounds, 4))
})

const memory = Effect.gen(function* () {
  const table = Linux.make()
  const sides = yield* both("2s")
  for (let session = 0; session < SESSIONS; session++) {
    for (const side of sides) yield* side.ask(yield* side.session, "hello")
  }
  yield* eventually(sides[1].pids, ({ length }) => length === 1)
  yield* Effect.sleep(REST_S * 1000)
  const weigh = (pid: number) => Effect.map(table.memory({ pid, start: 0 }), ({ anonymous }) => anonymous / 1e6)
  const total = (side: Side) =>
    Effect.flatMap(side.pids, Effect.forEach(weigh)).pipe(Effect.map((all) => all.reduce((a, b) => a + b, 0)))
  yield* report(`${SESSIONS} idle sessions, anonymous memory`, "MB", yield* Effect.forEach(sides, total))
})

Effect.forEach([speed, memory], Effect.scoped).pipe(Effect.provide(NodeFileSystem.layer), NodeRuntime.runMain)
