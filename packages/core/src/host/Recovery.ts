/** The ways out of quarantine and of a refused resume. */
import * as Effect from "effect/Effect"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Plan } from "../thread/Closing.ts"
import { admit, identify } from "../thread/Load.ts"
import { isSettled } from "../thread/Machine.ts"
import type { Thread } from "../thread/Thread.ts"
import * as Verify from "../thread/Verify.ts"
import * as TorporError from "../TorporError.ts"
import type { Runtime } from "./Runtime.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

export const FRESH_START = "A new native session starts here. The agent remembers nothing that came before."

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

/** `unload` is how a loaded thread lets go of the session or the environment that is to be replaced. */
export const recover: (actor: Actor, params: Params<"recover">, unload: Attempt<unknown>) => Attempt<void> = Effect.fn(
  "Host.recover",
)(function* (actor, { force, accept, fresh, env }, unload) {
  if (force) yield* unstick(actor)
  yield* regather(actor, { force, fresh })
  yield* refuseIfQuarantined(actor)

  const identity = accept ? yield* identify(actor, env) : undefined
  const replaces = fresh || (identity !== undefined && Verify.checkIdentity(actor.thread, identity) !== undefined)
  if (replaces || force) yield* unload

  const rewrite = Effect.suspend(() => {
    const { thread } = actor
    if (replaces && actor.state.phase !== "unloaded") {
      return TorporError.invalid(`Thread "${thread.name}" was woken meanwhile. Try again.`)
    }
    const adopted: Partial<Thread> = identity ? { identity, offered: {}, ...Verify.adopt(thread, thread.offered) } : {}
    if (!fresh) return actor.save(adopted)
    return actor.save(
      { ...adopted, nativeSessionId: null, prompted: false, checkpoint: null },
      { type: "note", text: FRESH_START },
    )
  })
  if (accept || fresh) yield* actor.call(rewrite, isSettled)

  if (actor.state.queue.length === 0) return
  yield* admit(actor, env)
  actor.env = env
  yield* actor.call(Effect.andThen(refuseUnlessOpen(actor), actor.step({ _tag: "Wake" })))
})
