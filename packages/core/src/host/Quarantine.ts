/** What every command does about a thread that is quarantined, or that a dead host has left. */
import * as Effect from "effect/Effect"
import type { Attempt } from "../model/TorporError.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Plan } from "../thread/Closing.ts"
import { isSettled } from "../thread/State.ts"
import * as Verify from "../thread/Verify.ts"

export const refuseIfQuarantined = (actor: Actor): Attempt<void> =>
  Effect.suspend(() => Verify.refuseIfQuarantined(actor.snapshot().thread))

/** Gathers a quarantined thread's evidence again. For any other thread it only waits until it is settled. */
export const retryReceipt = (actor: Actor, plan: Omit<Plan, "reason">): Attempt<void> =>
  Effect.suspend(() => {
    const reason = actor.snapshot().thread.quarantine?.afterCrash && !plan.force && !plan.fresh ? "crash" : "recover"
    return Effect.andThen(actor.ask({ _tag: "Recover", plan: { ...plan, reason } }), actor.until(isSettled))
  })

/**
 * Waits for the crash receipt of a dead host's connection, or asks for one again if survivors stood in its way before.
 * A close that fell short for any other reason waits for `recover`.
 */
export const checkAfterCrash = (actor: Actor): Attempt<void> =>
  Effect.suspend(() => {
    const { phase, link, thread } = actor.snapshot()
    if (phase._tag === "Quarantined" && thread.quarantine?.afterCrash) return retryReceipt(actor, {})
    return phase._tag === "Closing" && link === undefined ? actor.until(({ _tag }) => _tag !== "Closing") : Effect.void
  })

/** Under `--force`, an agent that hangs while it starts or leaves is ended, so that the thread can settle. */
export const unstick = (actor: Actor): Effect.Effect<void> =>
  Effect.timeoutOrElse(actor.until(isSettled), {
    duration: 1000,
    orElse: () => actor.snapshot().link?.tree.end("agents") ?? Effect.void,
  }).pipe(Effect.ignore({ log: "Debug" }))
