/** The ways out of quarantine and of a refused resume. */
import * as Effect from "effect/Effect"
import * as Verdict from "../thread/Verdict.ts"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { admit, explained, identify } from "../thread/Load.ts"
import { isSettled } from "../thread/Machine.ts"
import * as Reminder from "../thread/Reminder.ts"
import type { Env, Thread } from "../model/Thread.ts"
import * as Verify from "../thread/Verify.ts"
import * as TorporError from "../model/TorporError.ts"
import * as Closes from "./Unloading.ts"
import { refuseIfQuarantined, refuseUnlessOpen, regather, unstick } from "./Quarantine.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

export const FRESH_START = "A new native session starts here. The agent remembers nothing that came before."

/** Gives up what the agent has lost, such as the end of its history, and writes down what that is. */
const acceptLosses = Effect.fnUntraced(function* (actor: Actor, env: Env | undefined, force: boolean | undefined) {
  const { runtime } = actor
  const holdsUnsaved = (yield* Verdict.inspect(actor)).some(({ kind }) => kind === "unsaved")
  if (actor.state.phase === "loaded" && (holdsUnsaved || force)) {
    // The receipt falls short for the very loss that is about to be accepted.
    yield* Effect.catchIf(
      force ? Closes.unload(actor, { force }) : Closes.unloadIfSafe(actor, "recover"),
      ({ reason }) => reason._tag === "Quarantined",
      () => Effect.void,
    )
  }

  const isGone = () =>
    actor.state.phase === "unloaded" || (actor.state.phase === "quarantined" && actor.lastReceipt?.processes === true)
  const session = Verify.sessionOf(actor.thread)
  const { accept } = yield* runtime.adapters.get(actor.thread.agent)
  if (accept === undefined || session.resume === null || !isGone()) return
  const accepted = yield* explained(actor, accept(session, env ?? runtime.environment.current()))
  if (accepted === undefined) return

  const { checkpoint, note } = accepted
  yield* actor.call(
    Effect.suspend(() => (isGone() ? actor.save({ checkpoint }, { type: "note", text: note }) : Closes.woken(actor))),
  )
  yield* regather(actor, {})
})

export const recover: (actor: Actor, params: Params<"recover">) => Attempt<void> = Effect.fn("Host.recover")(function* (
  actor,
  { force, accept, fresh, env },
) {
  if (force) yield* unstick(actor)
  yield* regather(actor, { force, fresh })
  if (accept && !fresh) yield* acceptLosses(actor, env, force)
  yield* refuseIfQuarantined(actor)

  const identity = accept ? yield* identify(actor, env) : undefined
  const replaces = fresh || (identity !== undefined && Verify.checkIdentity(actor.thread, identity) !== undefined)
  if (replaces || force) yield* Closes.unload(actor, { force })

  const rewrite = Effect.suspend(() => {
    const { thread } = actor
    if (replaces && actor.state.phase !== "unloaded") return Closes.woken(actor)
    const adopted: Partial<Thread> = identity ? { identity, offered: {}, ...Verify.adopt(thread, thread.offered) } : {}
    if (!fresh) return actor.save(adopted)
    return actor.save(
      { ...adopted, nativeSessionId: null, prompted: false, checkpoint: null, rules: [], reliance: Reminder.nothing },
      { type: "note", text: FRESH_START },
    )
  })
  if (accept || fresh) yield* actor.call(rewrite, isSettled)

  if (actor.state.queue.length === 0) return
  yield* admit(actor, env)
  actor.env = env
  yield* actor.call(Effect.andThen(refuseUnlessOpen(actor), actor.step({ _tag: "Wake" })))
})
