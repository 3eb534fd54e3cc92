/**
 * The memory budget on real Claude Code: where twelve threads settle under 220 MiB, and whether measuring 50 process
 * trees holds up a reply that is streaming.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as Agents from "@torpor/adapters/Agents"
import * as LiveHost from "@torpor/adapters/testing/LiveHost"
import type { Adapter, Launch } from "@torpor/core/adapter/Adapter"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Benchmark } from "./Benchmark.ts"
import * as Row from "./Row.ts"
import { bins } from "./Site.ts"

const config = (budget: string) =>
  ({ executionConnections: { idleUnload: { mode: "enforce", maxIdleConnections: 100 } }, memory: { budget } }) as const
const MiB = 2 ** 20

const settle = Effect.gen(function* () {
  const { host, start, configure } = yield* LiveHost.make({ agent: "claude-code", bins, config: config("9GiB") })
  for (let i = 0; i < 12; i++)
    yield* (yield* start()).ask(i === 0 ? "background: sleep 600" : "hello", { approve: "all" })
  const before = (yield* host.list({})).totals
  yield* configure(config("220MiB"))
  yield* Effect.sleep("3 seconds")
  const { totals, threads } = yield* host.list({})
  for (const { id } of threads) yield* host.unload({ thread: id, killJobs: true })
  return [
    Row.alone("12 threads, with room in the budget", "MiB", [before.memoryBytes / MiB]),
    Row.alone("The same, 3 s after the budget falls to 220 MiB", "MiB", [totals.memoryBytes / MiB], Row.atMost(220)),
    Row.alone("Threads that stay loaded under it", "threads", [totals.connections]),
  ]
})

const sample = Effect.gen(function* () {
  // A chunk is due every 2 ms, and its delay counts from when it was due: a blocked event loop shows in full.
  const real = yield* Agents.resolve("claude-code")
  let emit: Launch["emit"] = () => {}
  const agent: Adapter = { ...real, launch: (launch) => ((emit = launch.emit), real.launch(launch)) }
  const { host, start } = yield* LiveHost.make({ agent, bins, config: config("9GiB") })
  let thread = ""
  for (let i = 0; i < 50; i++)
    yield* Effect.flatMap(start(), (started) => ((thread = started.thread), started.ask("hello")))

  const delays = Effect.gen(function* () {
    const seen: Array<number> = []
    const { cursor } = yield* host.read({ thread, turns: 0 })
    const reader = yield* Follow.history(host, { thread, after: cursor, wait: true }).pipe(
      Stream.take(1500),
      Stream.runForEach((event) =>
        Effect.sync(() => event.type === "update" && seen.push(performance.now() - Number(event.update.due))),
      ),
      Effect.forkChild,
    )
    let due = performance.now()
    const timer = setInterval(() => {
      for (; due <= performance.now(); due += 2)
        emit({ _tag: "Update", update: { sessionUpdate: "agent_message_chunk", due } })
    }, 1)
    yield* Effect.ensuring(
      Fiber.join(reader),
      Effect.sync(() => clearInterval(timer)),
    )
    return seen
  })

  const rows = (when: string, seen: ReadonlyArray<number>) => [
    Row.alone(`Delay of a streamed chunk, ${when}`, "ms", seen),
    Row.alone("Its 99th percentile", "ms", [Row.quantile(seen, 0.99)]),
  ]
  const samples: Array<number> = []
  const sampling = Effect.gen(function* () {
    const start = performance.now()
    yield* host.inspect({ threads: [] })
    samples.push(performance.now() - start)
  }).pipe(Effect.forever)
  return [
    ...rows("with no sampling", yield* delays),
    ...rows("while 50 trees are sampled without a pause", yield* Effect.raceFirst(delays, sampling)),
    Row.alone("One sample of 50 trees", "ms", samples),
  ]
})

export const budget: Benchmark = Effect.map(Effect.forEach([settle, sample], Effect.scoped), (rows) => rows.flat())
