/** What every command does about a thread that is quarantined, or that a dead host has left. */
import * as Effect from "effect/Effect"
import type { Actor } from "../thread/Actor.ts"
import type { Plan } from "../thread/Closing.ts"
import { isSettled } from "../thread/Machine.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Runtime } from "./Runtime.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

export const refuseIfQuarantined = (actor: Actor): Attempt<void> =>
  Effect.suspend(() => {
    const { name, quarantine } = actor.thread
    return quarantine === null
      ? Effect.void
      : TorporError.make({ _tag: "Quarantined", thread: name, detail: quarantine.detail })
  })

export const refuseIfStopping = (runtime: Runtime): Attempt<void> =>
  Effect.suspend(() => (runtime.isStopping() ? TorporError.gone("The host is stopping.") : Effect.void))

/** Asked on the actor's fiber, just before anything that would start an agent. */
export const refuseUnlessOpen = (actor: Actor): Attempt<void> =>
  Effect.andThen(refuseIfStopping(actor.runtime), refuseIfQuarantined(actor))

/** Gathers a quarantined thread's evidence again. For any other thread it only waits until it is settled. */
export const regather = (actor: Actor, plan: Omit<Plan, "reason">): Attempt<void> =>
  Effect.suspend(() => {
    const reason = actor.thread.quarantine?.afterCrash && !plan.force && !plan.fresh ? "crash" : "recover"
    const begin = actor.call(actor.step({ _tag: "Recover", plan: { ...plan, reason } }), isSettled)
    return Effect.andThen(begin, actor.until(isSettled))
  })

/**
 * Waits for the crash receipt of a dead host's connection, or asks for one again if survivors stood in its way before.
 * A close that fell short for any other reason waits for `recover`.
 */
export const checkAfterCrash = (actor: Actor): Attempt<void> =>
  Effect.suspend(() => {
    if (actor.state.phase === "quarantined")
      return actor.thread.quarantine?.afterCrash ? regather(actor, {}) : Effect.void
    const isCrashing = () => actor.link === undefined && ["loaded", "unloading"].includes(actor.state.phase)
    return isCrashing() ? actor.until(() => !isCrashing()) : Effect.void
  })

/** Under `--force`, an agent that hangs while it starts or leaves is ended, so that the thread can settle. */
export const unstick = (actor: Actor): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (isSettled(actor.state)) return Effect.void
    return Effect.ignore(
      Effect.timeoutOrElse(actor.until(isSettled), {
        duration: 1000,
        orElse: () => actor.link?.tree.end("agents") ?? Effect.void,
      }),
    )
  })
