/** Carries out what the state machine decides. Whatever may take long is forked. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Actor } from "./Actor.ts"
import { configure } from "./Configure.ts"
import { submitted } from "./Event.ts"
import { explained, load } from "./Load.ts"
import type { Action } from "./Machine.ts"
import { unload } from "./Unload.ts"
import * as Verify from "./Verify.ts"

const submit = Effect.fnUntraced(function* (actor: Actor, id: string) {
  const { journal, link, thread } = actor
  const message = actor.messages.get(id)
  if (link === undefined || message === undefined) return yield* Effect.die(new Error(`cannot submit message ${id}`))

  // At most once: `submitted` is on disk before the agent sees the message.
  yield* link.tree.beginWork
  const isSaved =
    actor.savedAsSubmitted === id || (yield* Effect.isSuccess(actor.save({ prompted: true }, submitted(id))))
  actor.savedAsSubmitted = undefined
  if (!isSaved) return yield* actor.step({ _tag: "NotSaved", id })

  const changes = Verify.changesOf(thread, message.settings ?? {})
  const prepare = Object.keys(changes).length === 0 ? Effect.void : configure(actor, link, changes)
  const handOver = Effect.andThen(prepare, () =>
    explained(actor, link.connection.submit({ id, content: message.content })),
  )
  yield* actor.fork(
    Effect.catch(handOver, ({ reason }) =>
      actor.call(
        Effect.suspend(() => {
          if (actor.state.turn?.id === id) journal.update({ prompted: thread.prompted })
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
      actor.touch()
      return actor.runtime.checkMemory
    }
  }
}
