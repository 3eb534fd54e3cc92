/**
 * What a scheduled check costs its caller, and what a child scope weighs.
 *
 *   node --expose-gc bench/pressure-check.ts
 */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { MemoryScope, PressureMonitor } from "../packages/memory/src/index.ts"

const samples = 20_000
const children = 10_000

/** Times each run by itself, clock reads included. The first half warms up, and is discarded. */
const time = Effect.fnUntraced(function* <R>(
  name: string,
  subject: Effect.Effect<unknown, never, R>,
  before: Effect.Effect<void>,
) {
  const micros: Array<number> = []
  for (let run = 0; run < 2 * samples; run++) {
    yield* before
    const start = performance.now()
    yield* subject
    micros.push((performance.now() - start) * 1000)
  }
  const sorted = micros.slice(samples).toSorted((a, b) => a - b)
  const at = (quantile: number) => sorted[Math.floor(samples * quantile)]?.toFixed(2)
  yield* Console.log(`${name}: median ${at(0.5)} µs, p99 ${at(0.99)} µs`)
})

const liveHeap = Effect.sync(() => {
  if (globalThis.gc === undefined) throw new Error("Run this benchmark with node --expose-gc")
  globalThis.gc()
  return process.memoryUsage().heapUsed
})

const weigh = Effect.fnUntraced(function* <A, R>(name: string, makeAll: Effect.Effect<A, never, R>) {
  const before = yield* liveHeap
  const kept = yield* makeAll
  yield* Console.log(`${name}: ${Math.round(((yield* liveHeap) - before) / children)} bytes each`)
  return kept
})

const program = Effect.gen(function* () {
  const monitor = yield* PressureMonitor.PressureMonitor
  const nextTurn = Effect.callback<void>((resume) => void setImmediate(() => resume(Effect.void)))
  yield* time("first request of a turn", monitor.scheduleCheck, nextTurn)
  yield* time("later request of a turn", monitor.scheduleCheck, Effect.andThen(nextTurn, monitor.scheduleCheck))
  yield* time("checkAfter around an empty tool", PressureMonitor.checkAfter(Effect.void), nextTurn)
  yield* time("reading the gauges, off the caller's fiber", monitor.level, nextTurn)

  const { child } = yield* MemoryScope.MemoryScope
  const all = yield* weigh("unused child scope", Effect.replicateEffect(child, children))
  const useAll = Effect.forEach(all, (each) => each.provide(Effect.void), { discard: true })
  yield* weigh("added by first use", Effect.as(useAll, all))
})

program.pipe(
  Effect.scoped,
  Effect.provide(MemoryScope.layer()),
  Effect.provide(NodeFileSystem.layer),
  NodeRuntime.runMain,
)
