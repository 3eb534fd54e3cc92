/** What a thread does with each signal of its agent. */
import { randomUUID } from "node:crypto"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Signal } from "../../adapter/Adapter.ts"
import type { Update } from "../../model/Event.ts"
import type { Thread } from "../../model/Thread.ts"
import * as Reminder from "../Reminder.ts"
import { linkOf, shown, turnOf } from "../State.ts"
import * as Verify from "../Verify.ts"
import { step } from "./Actions.ts"
import * as Requests from "./Requests.ts"
import { note, type Self, touch } from "./Self.ts"

export const record = ({ journal, state }: Self, update: Update): void =>
  journal.append({ type: "update", turn: turnOf(state.phase)?.id ?? null, update })

const follow = (thread: Thread, signal: Extract<Signal, { _tag: "Changed" }>): Partial<Thread> => {
  const { nativeSessionId = thread.nativeSessionId, checkpoint = thread.checkpoint } = signal
  const { prompted = thread.prompted, accepted = {} } = signal
  // A new conversation, as after `/clear`, relies on nothing.
  const reliance = prompted && nativeSessionId === thread.nativeSessionId ? thread.reliance : Reminder.nothing
  return { nativeSessionId, checkpoint, prompted, reliance, ...Verify.adopt(thread, accepted) }
}

export const handle: (self: Self, signal: Signal) => Effect.Effect<void> = Effect.fnUntraced(function* (self, signal) {
  const { journal } = self
  const { thread } = journal
  const { phase } = self.state
  const { reclaimer } = self.actor.services
  switch (signal._tag) {
    // Only an update that ends a tool call comes this way.
    case "Update":
      record(self, signal.update)
      journal.update({ reliance: Reminder.afterTool(thread) })
      reclaimer.onChange()
      return yield* reclaimer.checkMemory
    case "TurnStarted":
      return yield* step(self, { _tag: "TurnStarted", id: randomUUID() })
    case "TurnEnded": {
      self.turnsEnded++
      // An agent that got no answer goes on without its tool, and calls the turn complete.
      const wasUnanswered = phase._tag === "Closing" && (self.hasLostRequest || self.requests.size > 0)
      const isCutShort = wasUnanswered && signal.outcome.state === "completed"
      return yield* step(self, isCutShort ? { ...signal, outcome: { state: "cancelled" } } : signal)
    }
    case "Requested":
      return yield* Requests.add(self, signal.request, signal.isEarlier ? null : (turnOf(phase)?.id ?? null))
    case "Withdrawn":
      self.hasLostRequest ||= phase._tag === "Closing"
      return Requests.resolve(self, signal.requestId, null)
    case "Answered":
      return Requests.resolve(self, signal.requestId, signal.answer)
    case "WorkChanged":
      return touch(self)
    case "Allowed":
      return journal.update({ rules: Arr.unionWith(thread.rules, signal.rules, (a, b) => a.id === b.id) })
    case "UsedServer":
      linkOf(phase)?.tree.markUse()
      return signal.name === null ? undefined : journal.update({ reliance: Reminder.withServer(thread, signal.name) })
    case "SawFile":
      return journal.update({ reliance: Reminder.withFile(thread, signal.path) })
    case "Relies":
      return journal.update({ reliance: Reminder.withState(thread, signal.subject, signal.ifLost) })
    case "Note":
      return note(self, signal.text)
    case "Exited":
      return yield* step(self, signal)
    case "Changed": {
      // Until the resume is verified, what the agent says proves nothing, and must not rewrite the record.
      const isVerified = shown(phase) !== "loading" && !(phase._tag === "Closing" && phase.refusal !== undefined)
      return isVerified ? journal.update(follow(thread, signal)) : undefined
    }
  }
})
