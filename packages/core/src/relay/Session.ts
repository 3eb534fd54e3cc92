/** A session that a client has open, and its thread, which may be asleep. None of it is stored. */
import { randomUUID } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Host } from "../host/Host.ts"
import type { Content } from "../model/Event.ts"
import type { ThreadId } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as Follow from "../protocol/Follow.ts"
import type { Message } from "./Message.ts"

export interface Session {
  readonly thread: ThreadId
  /** Lets the thread go, so that any host may claim it. */
  readonly detach: Effect.Effect<void>
  /** Keeps a notification for the next wake. It wakes nothing. */
  readonly hold: (notification: Message) => void
  readonly takeHeld: () => ReadonlyArray<Message>
  /**
   * Has the host store a prompt, wake the thread and hand the prompt over. It returns once the agent has it. If it fails, the
   * prompt has not run and never will.
   */
  readonly send: (request: Message, content: ReadonlyArray<Content>) => Attempt<void>
  /** The prompt that is on its way through the host. The connection that is handed `messageId` forwards `request`. */
  readonly prompt: () => Prompt | undefined
}

export interface Prompt {
  readonly messageId: string
  readonly request: Message
  readonly onForwarded: () => void
}

const MAX_HELD = 100

/** A client that restarts its agent does not wait for the old one to go. */
const UNTIL_RELEASED = Schedule.spaced(100).pipe(Schedule.upTo({ duration: 5000 }))

/** Keeps the thread this host's own, until it is detached or the Scope closes. */
export const attach: (host: Host["Service"], thread: ThreadId) => Attempt<Session, Scope.Scope> = Effect.fnUntraced(
  function* (host, thread) {
    const scope = yield* Scope.fork(yield* Effect.scope)
    const detach = Scope.close(scope, Exit.void)
    yield* host.attach(thread).pipe(
      Effect.retry({ while: ({ reason }) => reason._tag === "Elsewhere", schedule: UNTIL_RELEASED }),
      Scope.provide(scope),
      Effect.onError(() => detach),
    )
    const held: Array<Message> = []
    let prompt: Prompt | undefined

    const send = Effect.fnUntraced(
      function* (request: Message, content: ReadonlyArray<Content>) {
        const messageId = randomUUID()
        const forwarded = Deferred.makeUnsafe<void>()
        prompt = { messageId, request, onForwarded: () => Deferred.doneUnsafe(forwarded, Effect.void) }
        const sent = yield* host.send({ thread, content, messageId })
        yield* Effect.raceFirst(Deferred.await(forwarded), Stream.runDrain(Follow.turn(host, sent))).pipe(
          Effect.tapError(() => Effect.ignore(host.cancel({ thread, messageId }), { log: "Debug" })),
        )
      },
      Effect.ensuring(Effect.sync(() => (prompt = undefined))),
    )

    return {
      thread,
      detach,
      send,
      prompt: () => prompt,
      hold: (notification) => {
        if (held.push(notification) > MAX_HELD) held.shift()
      },
      takeHeld: () => held.splice(0),
    } satisfies Session
  },
)
