/** Questions to the store that fail, in words for a user, if they have no answer. */
import * as Effect from "effect/Effect"
import type { Message } from "../model/Event.ts"
import type { Thread, ThreadId } from "../model/Thread.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Store, Turn } from "./Store.ts"

/** The thread with that name, that id, or an id that begins so. */
export const find = (store: Store["Service"], ref: string): Attempt<Thread> =>
  Effect.flatMap(store.find(ref), ([thread, other]) => {
    if (thread === undefined) return TorporError.make({ _tag: "NoSuchThread", thread: ref })
    if (other === undefined) return Effect.succeed(thread)
    return TorporError.invalid(`"${ref}" begins several ids, such as ${thread.id} and ${other.id}. Give more of it.`)
  })

export const messageOf = (store: Store["Service"], id: ThreadId, turn: Turn): Attempt<Message> =>
  Effect.flatMap(store.events(id, turn.seq - 1, 0), ([event]) =>
    event?.type === "message"
      ? Effect.succeed(event)
      : TorporError.invalid(`"${turn.id}" is the id of a turn that the agent began. Use another message id.`),
  )
