/** Everything a monitor asks of the process, behind a service so that tests can supply the readings. */
import * as V8 from "node:v8"
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as MemoryLimit from "./MemoryLimit.ts"
import type { Usage } from "./Pressure.ts"

export class MemoryGauge extends Context.Service<
  MemoryGauge,
  {
    /** The effective limit in bytes, as it was when the gauge was made. */
    readonly limit: number
    /** The process's own resident bytes, so the page cache never counts. Fails when no file descriptor is free. */
    readonly rss: Effect.Effect<number, Cause.UnknownError>
    readonly heap: Effect.Effect<Usage>
    readonly collectGarbage: Effect.Effect<void>
  }
>()("torpor/memory/MemoryGauge") {}

export const make = (
  options?: MemoryLimit.Options,
): Effect.Effect<MemoryGauge["Service"], never, FileSystem.FileSystem> =>
  Effect.map(MemoryLimit.effective(options), (limit) => ({
    limit,
    rss: Effect.try(() => process.memoryUsage.rss()),
    heap: Effect.sync(() => {
      const heap = V8.getHeapStatistics()
      return { used: heap.used_heap_size, limit: heap.heap_size_limit }
    }),
    collectGarbage: Effect.suspend(() =>
      globalThis.gc === undefined
        ? Effect.logWarning("Explicit garbage collection is enabled, but Node was started without --expose-gc")
        : Effect.sync(() => globalThis.gc?.()),
    ),
  }))

export const layer = (options?: MemoryLimit.Options): Layer.Layer<MemoryGauge, never, FileSystem.FileSystem> =>
  Layer.effect(MemoryGauge, make(options))
