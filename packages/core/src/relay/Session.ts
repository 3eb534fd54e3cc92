/** A session that a client has open, and its thread, which may be unloaded, or loaded in another host. None of it is stored. */
import { randomUUID } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Host } from "../host/Host.ts"
import type { Content } from "../model/Event.ts"
import { Thread, ThreadId } from "../model/Thread.ts"
import { type Attempt, invalid } from "../model/TorporError.ts"
import * as Follow from "../protocol/Follow.ts"
import type { Store } from "../store/Store.ts"
import { Message } from "./Message.ts"
import * as Takeover from "./Takeover.ts"
import { isDeleted, isUnused } from "./Unused.ts"

/** What a session keeps while its drop-in sleeps. */
export const Memory = Schema.Struct({
  thread: ThreadId,
  held: Schema.optionalKey(Schema.Array(Message)),
  /** The thread's record, for as long as it has had no message. Another drop-in may remove such a thread as unused. */
  unused: Schema.optional(Thread),
})
export type Memory = typeof Memory.Type

export interface Session {
  readonly thread: ThreadId
  /** Makes the thread this host's own until the Scope closes, and after that for as long as it is loaded. */
  readonly take: Attempt<void, Scope.Scope>
  /** Keeps a notification for the next wake. It wakes nothing. */
  readonly hold: (notification: Message) => void
  readonly takeHeld: () => ReadonlyArray<Message>
  /**
   * Has the host store a prompt, wake the thread and hand the prompt over. The thread must have been taken. It returns once the
   * agent has the prompt. If it fails, the prompt has not run and never will.
   */
  readonly send: (request: Message, content: ReadonlyArray<Content>) => Attempt<void>
  /** The prompt that is on its way through the host. The connection that is handed `messageId` forwards `request`. */
  readonly prompt: () => Prompt | undefined
  readonly remember: () => Memory
}

export interface Prompt {
  readonly messageId: string
  readonly request: Message
  readonly onForwarded: () => void
}

const MAX_HELD = 100

const REMOVED = "This conversation's thread was removed. Unless you have deleted the conversation too, open it again."

/** The thread of a session that a client names, whichever agent of that one's family has had it. */
export const threadOf = (
  host: Host["Service"],
  store: Store["Service"],
  { agent, sessionId }: { readonly agent: string; readonly sessionId: string },
): Attempt<Thread | undefined> =>
  Effect.map(store.find(sessionId), (threads) =>
    threads.find(
      (thread) =>
        (thread.editorId === sessionId || thread.nativeSessionId === sessionId) &&
        host.areRelated(agent, thread.agent) &&
        !isDeleted(thread),
    ),
  )

/** Stores a removed thread again, under another name if its own has been given away. */
const recreate = Effect.fnUntraced(function* (store: Store["Service"], record: Thread) {
  const thread: Thread = { ...record, state: "unloaded", owner: null, lineage: null }
  if (!(yield* store.create(thread)))
    yield* store.create({ ...thread, name: `${thread.name}-${thread.id.slice(0, 6)}` })
})

export const make = (host: Host["Service"], store: Store["Service"], memory: Memory): Session => {
  const { thread } = memory
  const held = [...(memory.held ?? [])]
  let { unused } = memory
  let hasHadMessage = false
  let prompt: Prompt | undefined

  const noteIfUnused = Effect.gen(function* () {
    if (hasHadMessage) return
    const [record] = yield* Effect.andThen(Effect.scoped(host.attach(thread)), store.find(thread))
    if (record === undefined) return
    hasHadMessage = !(yield* isUnused(store, record))
    unused = hasHadMessage ? undefined : record
  })

  // Another client has deleted the session, and the thread has yet to be removed. It would wake as an empty conversation.
  const refuseIfDeleted = Effect.flatMap(store.find(thread), (found) =>
    found.some(isDeleted) ? invalid(REMOVED) : Effect.void,
  )

  const take = Takeover.take(host, thread).pipe(
    Effect.catchIf(
      ({ reason }) => reason._tag === "NoSuchThread",
      () => (unused ? Effect.andThen(recreate(store, unused), Takeover.take(host, thread)) : invalid(REMOVED)),
    ),
    Effect.andThen(refuseIfDeleted),
    Effect.andThen(Effect.addFinalizer(() => Effect.ignore(noteIfUnused, { log: "Debug" }))),
  )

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
    take,
    send,
    prompt: () => prompt,
    hold: (notification) => {
      if (held.push(notification) > MAX_HELD) held.shift()
    },
    takeHeld: () => held.splice(0),
    remember: () => ({ thread, held, unused }),
  }
}
