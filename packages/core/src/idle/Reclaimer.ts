import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { PressureMonitor } from "@torpor/memory/PressureMonitor"
import { Config } from "../config/Config.ts"
import type { HostView, Usage } from "../model/View.ts"
import type * as Services from "../thread/Services.ts"
import * as Alarm from "./Alarm.ts"
import * as Budget from "./Budget.ts"
import type { Context } from "./Context.ts"
import { quietMs } from "./Eligibility.ts"
import { sweep } from "./Policy.ts"
import * as Sharing from "./Sharing.ts"
import * as Spares from "./Spares.ts"
import { watchOf } from "./Watch.ts"

export interface Reclaimer extends Services.Reclaimer {
  readonly spares: Spares.Spares
  readonly budget: Effect.Effect<HostView["budget"]>
  /** For how many milliseconds the host has held no thread and no spare. */
  readonly vacantFor: Effect.Effect<number>
  /** Answers another host. */
  readonly usage: (params: { weigh?: boolean; hasChanged?: boolean }) => Effect.Effect<ReadonlyArray<Usage>>
  readonly untilNoThread: Effect.Effect<void>
}

/** Starts all that gives memory back by itself: the idle policy, the budget, and the ending of spares. */
export const make: (
  host: Omit<Context, "onChange">,
) => Effect.Effect<Reclaimer, never, Config | PressureMonitor | Scope.Scope> = Effect.fnUntraced(function* (host) {
  const { actors, clock, config, fork } = host
  const monitor = yield* PressureMonitor
  const policyAlarm = Alarm.make(clock.elapsed)
  const budgetAlarm = Alarm.make(clock.elapsed)
  const checkBudgetIn = (ms: number) => config().memory.budget !== null && budgetAlarm.ringIn(ms)
  const holdsNoThread = Latch.makeUnsafe()
  let changedAt = clock.elapsed()

  // Nothing that has just changed can be unloaded before it has been quiet, so one pass then serves all changes.
  const onChange = () => {
    changedAt = clock.elapsed()
    if (actors.size === 0) holdsNoThread.openUnsafe()
    if (host.settings().mode !== "off") policyAlarm.ringIn(quietMs(context))
    checkBudgetIn(quietMs(context))
  }
  const context: Context = { ...host, onChange }
  const spares: Spares.Spares = Spares.make(context, (agent) =>
    Effect.zipWith(monitor.level, budget.hasRoom(agent), (level, fits) => level === "normal" && fits),
  )
  const sharing = Sharing.make(context, spares)
  const budget = Budget.make(context, spares, sharing, budgetAlarm, monitor.limit)

  const pass = Effect.flatMap(sharing.others("cap"), (others) => {
    sweep(context, policyAlarm, others)
    checkBudgetIn(0)
    return monitor.scheduleCheck
  })
  const reconfigure = Effect.sync(() => {
    for (const actor of actors.values()) watchOf(actor).forget()
    policyAlarm.ringIn(0)
    fork(spares.trim(config().executionConnections.spares))
  })
  fork(policyAlarm.run(pass))
  fork(budgetAlarm.run(budget.enforce))
  fork(Stream.runForEach(SubscriptionRef.changes(yield* Config), () => reconfigure))
  yield* monitor.onPressure("soft", Effect.andThen(spares.trim(0), host.store.shrink))

  return {
    spares,
    onChange,
    startSpare: spares.startSpare,
    takeSpare: spares.takeSpare,
    makeRoom: budget.makeRoom,
    budget: budget.status,
    checkMemory: monitor.scheduleCheck,
    usage: ({ weigh, hasChanged }) =>
      Effect.suspend(() => {
        const own = [...sharing.own().values()]
        if (hasChanged && own.length > 0) policyAlarm.ringIn(0)
        return weigh ? budget.usage : Effect.succeed(own)
      }),
    untilNoThread: Effect.suspend(() =>
      actors.size === 0 ? Effect.void : Effect.andThen(holdsNoThread.close, holdsNoThread.await),
    ),
    vacantFor: Effect.sync(() => (actors.size + spares.all().length > 0 ? 0 : clock.elapsed() - changedAt)),
  }
})
