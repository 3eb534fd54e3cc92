import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"

export type Settle<A, E> = (exit: Exit.Exit<A, E>) => void

/** Matches responses to requests by id, for any protocol that has both. */
export interface Pending<A, E> {
  readonly request: (send: (id: string) => void) => Effect.Effect<A, E>
  /** The synchronous form of `request`. It returns the id. */
  readonly call: (send: (id: string) => void, settle: Settle<A, E>) => string
  /** Returns false if nobody waits for that id. */
  readonly settle: (id: unknown, exit: Exit.Exit<A, E>) => boolean
  /** Fails every open and later request. */
  readonly end: (error: E) => void
}

const PREFIX = "torpor-"

/** Whether that is the id of a request of Torpor's. Its answer may come after Torpor has stopped waiting for it. */
export const isOwn = (id: unknown): boolean => typeof id === "string" && id.startsWith(PREFIX)

export const make = <A, E>(): Pending<A, E> => {
  const waiting = new Map<unknown, Settle<A, E>>()
  let count = 0
  let ended: Exit.Exit<never, E> | undefined

  const call = (send: (id: string) => void, settle: Settle<A, E>): string => {
    const id = `${PREFIX}${++count}`
    if (ended === undefined) {
      waiting.set(id, settle)
      send(id)
    } else settle(ended)
    return id
  }
  const settle = (id: unknown, exit: Exit.Exit<A, E>): boolean => {
    const waiter = waiting.get(id)
    waiting.delete(id)
    waiter?.(exit)
    return waiter !== undefined
  }
  return {
    call,
    settle,
    request: (send) =>
      Effect.callback((resume) => {
        const id = call(send, resume)
        return Effect.sync(() => waiting.delete(id))
      }),
    end: (error) => {
      ended ??= Exit.fail(error)
      for (const id of waiting.keys()) settle(id, ended)
    },
  }
}
