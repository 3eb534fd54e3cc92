/**
 * What the client has told the agent once, such as its capabilities and its login, and each new process must be told again.
 * It holds credentials, and stays in memory.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Message } from "./Message.ts"

/** What a handshake keeps while its drop-in sleeps: the requests by subject, and the subject that was last refused. */
export const Memory = Schema.Struct({
  told: Schema.Array(Schema.Tuple([Schema.String, Message])),
  refused: Schema.optional(Schema.String),
})
export type Memory = typeof Memory.Type

export interface Handshake {
  /** Keeps a request that the agent has granted, in place of an earlier one on the same subject. */
  readonly remember: (subject: string, request: Message) => void
  readonly forget: (subject: string) => void
  /** Forgets what a new process has refused, such as an expired key, when the client is about to replace it. */
  readonly forgetIfRefused: (subject: string) => void
  readonly repeat: <E>(send: (request: Message) => Effect.Effect<unknown, E>) => Effect.Effect<void, E>
  readonly memory: () => Memory
}

export const make = (memory?: Memory): Handshake => {
  const told = new Map(memory?.told)
  let refused = memory?.refused
  return {
    memory: () => ({ told: [...told], refused }),
    remember: (subject, request) => void told.set(subject, request),
    forget: (subject) => void told.delete(subject),
    forgetIfRefused: (subject) => {
      if (subject === refused) told.delete(subject)
    },
    repeat: Effect.fnUntraced(function* (send) {
      for (const [subject, request] of [...told]) {
        yield* Effect.tapError(send(request), () => Effect.sync(() => (refused = subject)))
      }
      refused = undefined
    }),
  }
}
