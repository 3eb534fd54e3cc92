/** What a scheduled check of memory pressure costs its caller, and what a child scope weighs. */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import * as MemoryScope from "@torpor/memory/MemoryScope"
import * as PressureMonitor from "@torpor/memory/PressureMonitor"
import type { Benchmark } from "./Benchmark.ts"
import * as Row from "./Row.ts"
import * as Usage from "./Usage.ts"

const SAMPLES = 20_000
const CHILDREN = 10_000

/** Times each run by itself, clock reads included. The first half warms up, and is discarded. */
const time = Effect.fnUntraced(function* <R>(
  measure: string,
  subject: Effect.Effect<unknown, never, R>,
  before: Effect.Effect<void>,
) {
  const micros: Array<number> = []
  for (let run = 0; run < 2 * SAMPLES; run++) {
    yield* before
    const start = performance.now()
    yield* subject
    micros.push((performance.now() - start) * 1000)
  }
  return Row.alone(measure, "µs", micros.slice(SAMPLES))
})

export const pressure: Benchmark = Effect.gen(function* () {
  const monitor = yield* PressureMonitor.PressureMonitor
  const nextTurn = Effect.callback<void>((resume) => void setImmediate(() => resume(Effect.void)))
  const timings = yield* Effect.all([
    time("`scheduleCheck`, the first in an event-loop turn", monitor.scheduleCheck, nextTurn),
    time("`scheduleCheck`, a later one", monitor.scheduleCheck, Effect.andThen(nextTurn, monitor.scheduleCheck)),
    time("`checkAfter` around an empty tool", PressureMonitor.checkAfter(Effect.void), nextTurn),
    time("Reading the gauges, off the caller's fiber", monitor.level, nextTurn),
  ])

  const { child } = yield* MemoryScope.MemoryScope
  const empty = Usage.liveHeapBytes()
  const all = yield* Effect.replicateEffect(child, CHILDREN)
  const unused = Usage.liveHeapBytes()
  yield* Effect.forEach(all, (each) => each.provide(Effect.void), { discard: true })
  const used = Usage.liveHeapBytes()
  return [
    ...timings,
    Row.alone("Heap of an unused child scope", "kB", [(unused - empty) / all.length / 1000]),
    Row.alone("Heap that its first use adds", "kB", [(used - unused) / all.length / 1000]),
  ]
}).pipe(Effect.scoped, Effect.provide(MemoryScope.layer()), Effect.provide(NodeFileSystem.layer))
