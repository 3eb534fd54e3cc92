/** The ways out of quarantine and of a refused resume. */
import * as Effect from "effect/Effect"
import type { Env, Thread } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { explained } from "../thread/Calls.ts"
import { checkSenderIdentity, identify } from "../thread/Load.ts"
import * as Reminder from "../thread/Reminder.ts"
import { hasNoAgent, isLoaded } from "../thread/State.ts"
import * as Verdict from "../thread/Verdict.ts"
import * as Verify from "../thread/Verify.ts"
import { refuseIfQuarantined, retryReceipt, unstick } from "./Quarantine.ts"
import * as Unloading from "./Unloading.ts"

export const FRESH_START = "A new native session starts here. The agent remembers nothing that came before."

const noSession: Partial<Thread> = {
  nativeSessionId: null,
  prompted: false,
  checkpoint: null,
  rules: [],
  reliance: Reminder.nothing,
}

/** Gives up what the agent has lost, such as the end of its history, and writes down what that is. */
const acceptLosses = Effect.fnUntraced(function* (actor: Actor, env: Env | undefined, force: boolean | undefined) {
  const { adapters, environment } = actor.services
  const holdsUnsaved = (yield* Verdict.inspect(actor)).some(({ kind }) => kind === "unsaved")
  if (isLoaded(actor.snapshot().phase) && (holdsUnsaved || force)) {
    // The receipt falls short for the very loss that is about to be accepted.
    const unload = force ? Unloading.unload(actor, { force }) : Unloading.unloadIfSafe(actor, "recover")
    yield* Effect.catchReason(Effect.asVoid(unload), "TorporError", "Quarantined", () => Effect.void)
  }

  const { thread, phase, lastReceipt } = actor.snapshot()
  const session = Verify.sessionOf(thread)
  const { accept } = yield* adapters.get(thread.agent)
  if (accept === undefined || session.resume === null || !hasNoAgent(phase, lastReceipt)) return
  const accepted = yield* explained(actor, accept(session, env ?? environment.current()))
  if (accepted === undefined) return
  const { checkpoint, note } = accepted
  yield* actor.ask({ _tag: "Amend", change: { checkpoint }, note, needsNoAgent: true })
  yield* retryReceipt(actor, {})
})

export const recover: (actor: Actor, params: Params<"recover">) => Attempt<void> = Effect.fn("Host.recover")(function* (
  actor,
  { force, accept, fresh, env },
) {
  if (force) yield* unstick(actor)
  yield* retryReceipt(actor, { force, fresh })
  if (accept && !fresh) yield* acceptLosses(actor, env, force)
  yield* refuseIfQuarantined(actor)

  const identity = accept ? yield* identify(actor, env) : undefined
  const hasMoved = identity !== undefined && Verify.checkIdentity(actor.snapshot().thread, identity) !== undefined
  const needsNoAgent = fresh === true || hasMoved
  if (needsNoAgent || force) yield* Unloading.unload(actor, { force })

  const { thread } = actor.snapshot()
  const adopted = identity && { identity, offered: {}, ...Verify.adopt(thread, thread.offered) }
  if (fresh) yield* actor.ask({ _tag: "Amend", change: { ...adopted, ...noSession }, note: FRESH_START, needsNoAgent })
  else if (adopted) yield* actor.ask({ _tag: "Amend", change: adopted, needsNoAgent })

  if (actor.snapshot().queue.length === 0) return
  yield* checkSenderIdentity(actor, env)
  yield* actor.ask({ _tag: "Wake", env })
})
