/** Keeps a client's messages in order for each session, while one that wakes holds up no other. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"

/** A task lets the next one of its session begin by calling `letNextBegin`, or else by ending. */
export type Task = (letNextBegin: () => void) => Effect.Effect<void>

export interface SessionQueue {
  readonly add: (session: unknown, task: Task) => void
  /** Adds a task that every later one waits for, in whichever session. */
  readonly addForAll: (task: Task) => void
  readonly isEmpty: () => boolean
}

const ALL = Symbol()

export const make: Effect.Effect<SessionQueue, never, Scope.Scope> = Effect.map(FiberSet.makeRuntime(), (fork) => {
  const lastOf = new Map<unknown, Deferred.Deferred<void>>()

  let unfinished = 0
  const add: SessionQueue["add"] = (session, task) => {
    const ahead = [lastOf.get(ALL), lastOf.get(session)].filter((last) => last !== undefined)
    const done = Deferred.makeUnsafe<void>()
    const letNextBegin = () => {
      if (lastOf.get(session) === done) lastOf.delete(session)
      Deferred.doneUnsafe(done, Effect.void)
    }
    lastOf.set(session, done)
    unfinished++
    fork(
      Effect.forEach(ahead, Deferred.await).pipe(
        Effect.andThen(() => task(letNextBegin)),
        Effect.ensuring(Effect.sync(() => (unfinished--, letNextBegin()))),
      ),
    )
  }
  return { add, addForAll: (task) => add(ALL, task), isEmpty: () => unfinished === 0 }
})
