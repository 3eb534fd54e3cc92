/** Runs the thread's machine, and carries out what it decides. Whatever may take long is forked, and reports back by mail. */
import * as Effect from "effect/Effect"
import * as Ref from "effect/Ref"
import { type Draft, submitted } from "../../model/Event.ts"
import type { Attempt } from "../../model/TorporError.ts"
import { dispose, type Link } from "../Link.ts"
import * as Load from "../Load.ts"
import * as Machine from "../Machine.ts"
import { prepare } from "../Prepare.ts"
import * as Reminder from "../Reminder.ts"
import { linkOf, shown, turnOf } from "../State.ts"
import * as Unload from "../Unload.ts"
import * as Verify from "../Verify.ts"
import { note, save, type Self, senderKey, touch } from "./Self.ts"

/** Forked work fails only when the actor has ended. Its defects are handled like the actor's own. */
export const fork = ({ actor }: Self, work: Attempt<unknown>): Effect.Effect<void> =>
  Effect.catchDefect(work, (defect) => actor.ask({ _tag: "Fail", defect })).pipe(
    Effect.ignore({ log: "Debug" }),
    Effect.forkChild({ startImmediately: true }),
    Effect.asVoid,
  )

export const step = (self: Self, input: Machine.Input): Effect.Effect<void> =>
  Effect.suspend(() => take(self, Machine.transition(self.journal.thread.name, self.state, input)))

export const take: (self: Self, step: Machine.Step) => Effect.Effect<void> = Effect.fnUntraced(function* (
  self,
  [next, ...actions],
) {
  const { journal } = self
  const hadTurn = turnOf(self.state.phase) !== null
  const { phase } = (self.state = next)

  const state = shown(phase)
  if (state !== journal.thread.state) {
    self.stateSince = self.actor.services.clock.now()
    journal.update({ state })
    const reason = "plan" in phase ? { reason: phase.plan.reason } : {}
    journal.append({ type: "state", state, generation: journal.thread.generation, ...reason })
  }

  // With an agent that does not report the use of its servers, all the time since its first turn counts as use.
  const link = linkOf(phase)
  const hasTurn = turnOf(phase) !== null
  if (link !== undefined && hasTurn && !hadTurn) yield* link.tree.beginWork
  if (link?.connection.processes?.reportsServerUse && hadTurn && !hasTurn) yield* link.tree.endWork

  for (const action of actions) yield* perform(self, action)
})

export const quarantine = (self: Self, detail: string, afterCrash: boolean): Effect.Effect<void> =>
  Effect.suspend(() => {
    const since = self.journal.thread.quarantine?.since ?? self.actor.services.clock.now()
    self.journal.update({ quarantine: { afterCrash, detail, since } })
    return step(self, { _tag: "Quarantine", detail })
  })

const SENDER_GONE =
  "The next message was queued by a host that has gone, and its sender's environment with it. It runs in the latest sender's."

const handOver = Effect.fnUntraced(function* (self: Self, link: Link, id: string) {
  const { actor } = self
  const { thread } = self.journal
  const { content, told, reliance } = Reminder.due(thread, self.messages.get(id)?.content ?? [])
  const notes: Array<Draft> = told === undefined ? [] : [{ type: "note", text: `The model is told: ${told}` }]
  if (!actor.services.senders.has(senderKey(self, id))) notes.push({ type: "note", text: SENDER_GONE })
  // At most once: `submitted` is on disk before the agent sees the message.
  const isSaved = yield* Effect.isSuccess(save(self, { prompted: true, reliance }, ...notes, submitted(id)))
  if (!isSaved) return yield* step(self, { _tag: "NotSaved", id })

  const submit = Effect.matchEffect(link.connection.submit({ id, content }), {
    onSuccess: () => Effect.sync(() => actor.tell({ _tag: "HandedOver", id })),
    onFailure: (error) =>
      actor.ask({ _tag: "TakeBack", id, error: Verify.explain(thread, error).reason, before: thread }),
  })
  yield* fork(self, submit)
})

const perform = (self: Self, action: Machine.Action): Effect.Effect<void> => {
  const { actor, journal } = self
  switch (action._tag) {
    case "Launch": {
      const { cause, env } = self.latestSender
      if (cause !== undefined && journal.thread.generation > 0) note(self, `Woken by ${cause}.`)
      self.latestSender = { env }
      self.lastRefusal = undefined
      return fork(self, Load.launch(actor))
    }
    case "Open":
      return fork(self, Load.open(actor, action.link))
    case "Prepare":
      return fork(self, prepare(actor, action.link, action.id, self.messages.get(action.id)?.settings ?? {}))
    case "HandOver":
      return handOver(self, action.link, action.id)
    case "Interrupt":
      return fork(self, Effect.ignore(action.link.connection.cancel, { log: "Debug" }))
    case "AskConsent":
      return fork(self, Unload.askConsent(actor, action.link))
    case "CallOff":
      return Effect.sync(() => action.link.process.tell({ _tag: "CallOff" }))
    case "GatherReceipt":
      // Saved first, so that after a crash in the midst of the close, the store has the agent's helpers.
      return Effect.andThen(Effect.exit(save(self)), fork(self, Unload.gatherReceipt(actor, action.link, action.plan)))
    case "Release":
      self.hasLostRequest = false
      return Effect.andThen(Ref.set(self.generation, null), dispose(action.link))
    case "Record": {
      const { _tag, id, ...outcome } = action
      journal.append({ type: "turn", turn: id, ...outcome })
      if (action.state === "queued" || action.state === "submitted") return Effect.void
      self.messages.delete(id)
      actor.services.senders.delete(senderKey(self, id))
      touch(self)
      return actor.services.reclaimer.checkMemory
    }
  }
}
