/** Checks memory when asked, and runs the registered clean-up steps under pressure. It has no timer. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import { Session } from "./internal/Session.ts"
import { MemoryGauge } from "./MemoryGauge.ts"
import { type Level, levelOf, outranks, type Tier, tiers } from "./Pressure.ts"
import type { PressureEvent } from "./PressureEvent.ts"
import * as PressureSettings from "./PressureSettings.ts"

export class PressureMonitor extends Context.Service<
  PressureMonitor,
  {
    /** Returns at once. All requests of one event-loop turn become one check, on the monitor's own fiber. */
    readonly scheduleCheck: Effect.Effect<void>
    /** Reads the gauges now, and cleans nothing. */
    readonly level: Effect.Effect<Level>
    /** The effective memory limit in bytes. */
    readonly limit: number
    /** Until the scope closes, `step` is part of every clean-up at `tier` or above. */
    readonly onPressure: <E, R>(
      tier: Tier,
      step: Effect.Effect<unknown, E, R>,
    ) => Effect.Effect<void, never, R | Scope.Scope>
    /** Until the scope closes, `listener` gets the events in order. Neither its failures nor its delays spread. */
    readonly onEvent: <E, R>(
      listener: (event: PressureEvent) => Effect.Effect<unknown, E, R>,
    ) => Effect.Effect<void, never, R | Scope.Scope>
    /** Forgets the counters, the cooldown and any waiting clean-up. One that is running stops after its current step. */
    readonly reset: Effect.Effect<void>
  }
>()("torpor/memory/PressureMonitor") {}

/** Schedules a check after `tool`, whether it succeeds, fails or is interrupted. */
export const checkAfter = <A, E, R>(tool: Effect.Effect<A, E, R>): Effect.Effect<A, E, R | PressureMonitor> =>
  PressureMonitor.use((monitor) => Effect.ensuring(tool, monitor.scheduleCheck))

interface Step {
  readonly run: Effect.Effect<unknown, unknown>
}

export const make: (
  settings: PressureSettings.PressureSettings,
) => Effect.Effect<PressureMonitor["Service"], never, MemoryGauge | Scope.Scope> = Effect.fnUntraced(
  function* (settings) {
    const gauge = yield* MemoryGauge
    const clock = yield* Clock.Clock
    const fork = yield* FiberSet.makeRuntime()
    const events = yield* PubSub.sliding<PressureEvent>(64)
    const steps: Record<Tier, Set<Step>> = { soft: new Set(), hard: new Set(), critical: new Set() }
    const collectGarbage: Step = { run: gauge.collectGarbage }

    let session = new Session(settings.cooldownMs)
    let scheduled = false
    let cleaning = false

    const now = () => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)

    const rss = gauge.rss.pipe(
      Effect.catch((error) => Effect.as(Effect.logDebug("Could not read RSS", error), undefined)),
    )

    const level = Effect.zipWith(rss, gauge.heap, (used, heap) =>
      levelOf([used === undefined ? undefined : { used, limit: gauge.limit }, heap], settings),
    )

    /** Lazy, so that a step whose scope closes during a clean-up is not started. */
    function* stepsOf(tier: Tier) {
      for (const each of tiers) if (!outranks(each, tier)) yield* steps[each]
      if (tier === "critical" && settings.explicitGc) yield collectGarbage
    }

    /** Steps come from unrelated parts of a program, so one that fails does not stop the rest. */
    const cleanUp = Effect.fnUntraced(function* (tier: Tier, owner: Session) {
      const before = yield* rss
      let failure: Cause.Cause<unknown> = Cause.empty
      for (const step of stepsOf(tier)) {
        if (owner !== session) return
        const exit = yield* Effect.exit(step.run)
        if (Exit.isFailure(exit)) failure = Cause.combine(failure, exit.cause)
      }
      yield* Effect.yieldNow
      const after = yield* rss
      if (owner !== session) return
      const failed = failure.reasons.length > 0
      yield* failed
        ? Effect.logWarning(`A step of the ${tier} memory clean-up failed`, failure)
        : Effect.logDebug(`Finished a ${tier} memory clean-up`, { rssBefore: before, rssAfter: after })
      yield* PubSub.publishAll(events, failed ? owner.fail(tier, failure) : owner.complete(tier, before, after))
    })

    const check = Effect.gen(function* () {
      yield* Effect.yieldNow
      scheduled = false
      const found = yield* level
      if (found === "unknown") return
      session.observe(found, now(), cleaning)
      if (cleaning) return
      cleaning = true
      for (let tier = session.start(now()); tier !== undefined; tier = session.start(now())) {
        yield* Effect.ignoreCause(cleanUp(tier, session), { log: "Error" })
      }
      cleaning = false
    })

    return PressureMonitor.of({
      level,
      limit: gauge.limit,
      scheduleCheck: Effect.sync(() => {
        if (scheduled) return
        scheduled = true
        fork(check)
      }),
      onPressure: Effect.fnUntraced(function* <E, R>(tier: Tier, run: Effect.Effect<unknown, E, R>) {
        const step: Step = { run: Effect.provideContext(run, yield* Effect.context<R>()) }
        yield* Effect.acquireRelease(
          Effect.sync(() => steps[tier].add(step)),
          (registered) => Effect.sync(() => registered.delete(step)),
        )
      }),
      onEvent: Effect.fnUntraced(function* (listener) {
        const subscription = yield* PubSub.subscribe(events)
        yield* PubSub.take(subscription).pipe(
          Effect.flatMap(listener),
          Effect.ignoreCause({ log: "Warn", message: "A memory event listener failed" }),
          Effect.forever,
          Effect.forkScoped,
        )
      }),
      reset: Effect.sync(() => {
        session = new Session(settings.cooldownMs)
      }),
    })
  },
)

/** A monitor by itself, with no steps yet. `MemoryScope.layer` adds the gauge and a file-read cache. */
export const layer = (options?: PressureSettings.Options): Layer.Layer<PressureMonitor, never, MemoryGauge> =>
  Layer.effect(PressureMonitor, Effect.flatMap(PressureSettings.load(options), make))
