import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { PressureMonitor } from "@torpor/memory/PressureMonitor"
import { Config } from "../config/Config.ts"
import type { Enrolment } from "../host/Enrolment.ts"
import type { Reclaimer, Runtime } from "../host/Runtime.ts"
import * as Alarm from "./Alarm.ts"
import * as Budget from "./Budget.ts"
import { quietMs, type Roster, settingsOf } from "./Eligibility.ts"
import { sweep } from "./Policy.ts"
import * as Spares from "./Spares.ts"

/** Starts all that gives memory back by itself: the idle policy, the budget, and the ending of spares. */
export const make: (
  runtime: Runtime,
  roster: Roster,
  own: Enrolment["own"],
) => Effect.Effect<Reclaimer, never, Config | PressureMonitor | Scope.Scope> = Effect.fnUntraced(
  function* (runtime, roster, own) {
    const monitor = yield* PressureMonitor
    const policyAlarm = Alarm.make(runtime.elapsed)
    const budgetAlarm = Alarm.make(runtime.elapsed)
    const budget = Budget.make(runtime, roster, budgetAlarm, monitor.limit)
    const hasRoom = (agent: string) =>
      Effect.zipWith(monitor.level, budget.hasRoom(agent), (level, fits) => level === "normal" && fits)
    const spares = Spares.make(runtime, own, hasRoom)
    const checkBudgetIn = (ms: number) => runtime.config().memory.budget !== null && budgetAlarm.ringIn(ms)

    const pass = Effect.suspend(() => {
      sweep(runtime, roster, policyAlarm)
      checkBudgetIn(0)
      return monitor.scheduleCheck
    })
    const reconfigure = Effect.sync(() => {
      for (const { watch } of roster.all()) watch.forget()
      policyAlarm.ringIn(0)
      runtime.fork(spares.trim(runtime.config().executionConnections.spares))
    })
    runtime.fork(policyAlarm.run(pass))
    runtime.fork(budgetAlarm.run(budget.enforce))
    runtime.fork(Stream.runForEach(SubscriptionRef.changes(yield* Config), () => reconfigure))
    yield* monitor.onPressure("soft", Effect.andThen(spares.trim(0), runtime.store.shrink))

    return {
      spares,
      makeRoom: budget.makeRoom,
      budget: budget.status,
      // Nothing that has just changed can be unloaded before it has been quiet, so one pass then serves all changes.
      poke: () => {
        if (settingsOf(runtime).mode !== "off") policyAlarm.ringIn(quietMs(runtime))
        checkBudgetIn(quietMs(runtime))
      },
    }
  },
)
