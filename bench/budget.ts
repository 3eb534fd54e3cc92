/**
 * The memory budget on real Claude Code: where twelve threads settle under 220 MiB, and whether measuring 50 process
 * trees holds up a reply that is streaming.
 *
 *   node bench/budget.ts
 */
import { loadavg } from "node:os"
import { fileURLToPath } from "node:url"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import type { Adapter, Launch } from "../packages/core/src/adapter/Adapter.ts"
import * as Agents from "../packages/adapters/src/Agents.ts"
import * as LiveHost from "../packages/adapters/src/testing/LiveHost.ts"
import * as Follow from "../packages/core/src/protocol/Follow.ts"

const bins = [fileURLToPath(new URL("../node_modules/.bin", import.meta.url))]
const config = (budget: string) =>
  ({ executionConnections: { idleUnload: { mode: "enforce", maxIdleConnections: 100 } }, memory: { budget } }) as const
const MiB = (bytes: number) => `${(bytes / 2 ** 20).toFixed(0)} MiB`

const settle = Effect.gen(function* () {
  const { host, start, configure } = yield* LiveHost.make({ agent: "claude-code", bins, config: config("9GiB") })
  for (let i = 0; i < 12; i++)
    yield* (yield* start()).ask(i === 0 ? "background: sleep 600" : "hello", { approve: "all" })
  const before = (yield* host.list({})).totals
  yield* configure(config("220MiB"))
  yield* Effect.sleep("5 seconds")
  const { totals, threads } = yield* host.list({})
  yield* Console.log(
    `12 threads: ${MiB(before.memoryBytes)}, then ${MiB(totals.memoryBytes)} in ${totals.connections} connections`,
  )
  for (const { id } of threads) yield* host.unload({ thread: id, killJobs: true })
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
      Stream.take(2500),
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
    const at = (share: number) => seen.toSorted((a, b) => a - b)[Math.floor((seen.length - 1) * share)]?.toFixed(1)
    return `median ${at(0.5)} ms, 99th percentile ${at(0.99)} ms, worst ${at(1)} ms`
  })

  yield* Console.log(`chunk delay, not sampling: ${yield* delays}`)
  let samples = 0
  const sampling = Effect.forever(Effect.map(host.inspect({ threads: [] }), () => samples++))
  yield* Console.log(`chunk delay, sampling 50 trees without a pause: ${yield* Effect.raceFirst(delays, sampling)}`)
  yield* Console.log(`one sample: ${(5000 / samples).toFixed(0)} ms; load average ${loadavg()[0]?.toFixed(1)}`)
})

NodeRuntime.runMain(Effect.andThen(Effect.scoped(settle), Effect.scoped(sample)))
