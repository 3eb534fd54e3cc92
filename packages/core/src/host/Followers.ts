import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ThreadId } from "../model/Thread.ts"
import { type Local, POLL_MS } from "./Reader.ts"

/** Wakes the readers that wait for a thread's next event. It holds no events: each reader fetches its own. */
export interface Followers {
  readonly notify: (id: ThreadId) => void
  readonly orWait: Local["orWait"]
}

export const make = (isOwned: (id: ThreadId) => boolean): Followers => {
  const waiting = new Map<ThreadId, Set<Deferred.Deferred<void>>>()
  return {
    notify: (id) => Array.from(waiting.get(id) ?? []).forEach((next) => Deferred.doneUnsafe(next, Effect.void)),
    orWait: (id, read) =>
      Effect.suspend(() => {
        const next = Deferred.makeUnsafe<void>()
        const all = waiting.get(id) ?? new Set()
        waiting.set(id, all.add(next))
        // Another host may claim a thread that this one does not own, and that shows only in the store.
        const wait = () => (isOwned(id) ? Deferred.await(next) : Effect.timeoutOption(Deferred.await(next), POLL_MS))
        return read.pipe(
          Effect.tap(({ length }) => (length > 0 ? Effect.void : wait())),
          Effect.ensuring(Effect.sync(() => all.delete(next) && all.size === 0 && waiting.delete(id))),
        )
      }),
  }
}
