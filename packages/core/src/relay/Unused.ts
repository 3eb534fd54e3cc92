/** Clients open sessions that they never use. No agent can resume one, so its thread is removed once it is unloaded. */
import * as Effect from "effect/Effect"
import type { Thread, ThreadId } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Store } from "../store/Store.ts"

/** The change to a thread whose session the client has deleted. It is then removed as an unused one is. */
export const deleted = (id: ThreadId): { readonly editorId: string; readonly prompted: false } => ({
  editorId: `deleted-${id}`,
  prompted: false,
})

export const isDeleted = ({ id, editorId }: Thread): boolean => editorId === deleted(id).editorId

/** Whether the thread never had a message, or was deleted and has left no process that only its record would show. */
export const isUnused = (store: Store["Service"], thread: Thread): Attempt<boolean> => {
  if (isDeleted(thread)) return Effect.succeed(thread.leftovers.length === 0)
  return thread.prompted ? Effect.succeed(false) : Effect.map(store.cursor(thread.id, 1), (cursor) => cursor === 0)
}

/** Removes all that nobody holds. A client that still shows one makes it again when it needs it: see `Session.take`. */
export const sweep: (store: Store["Service"]) => Effect.Effect<void> = Effect.fnUntraced(
  function* (store: Store["Service"]) {
    for (const thread of yield* store.unused) {
      if (thread.state === "unloaded" && (yield* isUnused(store, thread))) yield* store.remove(thread.id, thread)
    }
  },
  (effect) => Effect.ignore(effect, { log: "Debug" }),
)
