/** A monitor and the file-read cache that it evicts from: one pair for the program, and one for each child scope. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as FileReadCache from "./FileReadCache.ts"
import * as MemoryGauge from "./MemoryGauge.ts"
import * as PressureMonitor from "./PressureMonitor.ts"
import * as PressureSettings from "./PressureSettings.ts"

/** What each scope has one of. */
export type Services = PressureMonitor.PressureMonitor | FileReadCache.FileReadCache

/** The scope of a thread or a subagent. It shares settings and gauge with its parent, and nothing else. */
export interface Child {
  /** Runs `effect` with this child's monitor and cache, which the first call makes. */
  readonly provide: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, Exclude<R, Services>>
}

export class MemoryScope extends Context.Service<
  MemoryScope,
  {
    /** A child that lasts until the scope closes. Until it is used it holds no monitor, cache, fiber or finalizer. */
    readonly child: Effect.Effect<Child, never, Scope.Scope>
  }
>()("torpor/memory/MemoryScope") {}

export interface Options extends PressureSettings.Options, FileReadCache.Options {}

/** Starts a new session in the current scope: an empty cache, and a monitor with no past. */
export const newSession: Effect.Effect<void, never, Services> = Effect.gen(function* () {
  yield* (yield* PressureMonitor.PressureMonitor).reset
  yield* (yield* FileReadCache.FileReadCache).clear
})

const makeServices = Effect.fnUntraced(function* (settings: PressureSettings.PressureSettings, options?: Options) {
  const monitor = yield* PressureMonitor.make(settings)
  const cache = yield* FileReadCache.make(options)
  yield* monitor.onPressure("soft", cache.evictNotAccessedSince("60 minutes"))
  yield* monitor.onPressure("hard", cache.evictNotAccessedSince("30 minutes"))
  yield* monitor.onPressure("critical", cache.clear)
  return Context.make(PressureMonitor.PressureMonitor, monitor).pipe(Context.add(FileReadCache.FileReadCache, cache))
})

type Requirements = MemoryGauge.MemoryGauge | FileSystem.FileSystem

export const make: (
  options?: Options,
) => Effect.Effect<Context.Context<MemoryScope | Services>, never, Requirements | Scope.Scope> = Effect.fnUntraced(
  function* (options) {
    const services = makeServices(yield* PressureSettings.load(options), options)
    const root = yield* Effect.context<Requirements>()

    const child = Effect.gen(function* () {
      const scope = yield* Effect.scope
      // Made in the root's context, so that a child does not keep the span and services of whoever used it first.
      const own = yield* Effect.cached(
        Effect.suspend(() => services.pipe(Scope.provide(scope), Effect.setContext(root))),
      )
      const provide: Child["provide"] = (effect) =>
        Effect.flatMap(Effect.uninterruptible(own), (context) => Effect.provideContext(effect, context))
      return { provide }
    })

    return Context.add(yield* services, MemoryScope, { child })
  },
)

/** Like `layer`, on a gauge of your own. */
export const layerWithoutGauge = (options?: Options): Layer.Layer<MemoryScope | Services, never, Requirements> =>
  Layer.effectContext(make(options))

/** The program's monitor and cache, on the readings of this process. */
export const layer = (options?: Options): Layer.Layer<MemoryScope | Services, never, FileSystem.FileSystem> =>
  Layer.provide(layerWithoutGauge(options), MemoryGauge.layer())
