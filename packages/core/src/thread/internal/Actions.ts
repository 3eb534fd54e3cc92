/** Carries out what the state machine decides. Whatever may take long is forked. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Actor } from "../Actor.ts"
import { type Draft, submitted } from "../../model/Event.ts"
import { explained, load } from "../Load.ts"
import type { Action } from "../Machine.ts"
import { prepare } from "../Prepare.ts"
import * as Reminder from "../Reminder.ts"
import * as Signals from "./Signals.ts"
import { unload } from "../Unload.ts"

const submit = Effect.fnUntraced(function* (actor: Actor, id: string) {
  const { journal, link, thread } = actor
  const message = actor.messages.get(id)
  if (link === undefined || message === undefined) return yield* Effect.die(new Error(`cannot submit message ${id}`))

  const { content, told, reliance } = Reminder.due(thread, message.content)
  const notes: ReadonlyArray<Draft> = told === undefined ? [] : [{ type: "note", text: `The model is told: ${told}` }]
  yield* Signals.beginWork(link)
  // At most once: `submitted` is on disk before the agent sees the message.
  const isSaved = yield* Effect.isSuccess(actor.save({ prompted: true, reliance }, ...notes, submitted(id)))
  if (!isSaved) return yield* actor.step({ _tag: "NotSaved", id })

  yield* actor.fork(
    Effect.catch(explained(actor, link.connection.submit({ id, content })), ({ reason }) =>
      actor.call(
        Effect.suspend(() => {
          if (actor.state.turn?.id === id) journal.update({ prompted: thread.prompted, reliance: thread.reliance })
          return actor.step({ _tag: "NotSubmitted", id, error: reason })
        }),
      ),
    ),
  )
})

export const perform = (actor: Actor, action: Action): Effect.Effect<void> => {
  switch (action._tag) {
    case "Open":
      return actor.fork(load(actor))
    case "Prepare":
      return actor.link === undefined ? Effect.void : actor.fork(prepare(actor, actor.link, action.id))
    case "Submit":
      return submit(actor, action.id)
    case "Interrupt":
      return actor.fork(Effect.ignore(actor.link?.connection.cancel ?? Effect.void))
    case "Close":
      return Effect.flatMap(Effect.exit(actor.save()), (saved) =>
        actor.fork(unload(actor, action.plan, Exit.isSuccess(saved))),
      )
    case "Record": {
      const { _tag, id, ...outcome } = action
      actor.journal.append({ type: "turn", turn: id, ...outcome })
      if (action.state === "queued" || action.state === "submitted") return Effect.void
      actor.messages.delete(id)
      actor.senders.delete(id)
      actor.touch()
      return actor.runtime.checkMemory
    }
  }
}
