/** Passes a message of the editor's on to the agent, and waits for its answer. Each way gives whether the agent granted it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Thread } from "@torpor/core/model/Thread"
import * as Message from "@torpor/core/relay/Message"
import type { Handling, AgentRun } from "@torpor/core/relay/Relay"
import { unknown } from "../Probe.ts"
import { type Fields, list } from "../Wire.ts"
import type { Context } from "./Context.ts"
import type { LoadedSession } from "./EditorSession.ts"
import * as Handshake from "./Handshake.ts"

/** A message, and the way to say that it has reached the agent, so that the next one of its session may follow. */
export interface Queued {
  readonly message: Message.Message
  readonly letNextBegin: () => void
}

/** Forwards the message at once, and gives the wait for its answer. */
const exchange = (
  run: AgentRun,
  { message, letNextBegin }: Queued,
  rewrite: (result: Fields) => Fields,
  onResult: (result: unknown) => void,
): Effect.Effect<boolean> => {
  const granted = Deferred.makeUnsafe<boolean>()
  run.forward(message, {
    rewrite,
    settle: (exit) => {
      if (Exit.isSuccess(exit)) onResult(exit.value)
      Deferred.doneUnsafe(granted, Effect.succeed(Exit.isSuccess(exit)))
    },
  })
  letNextBegin()
  return message.id === undefined ? Effect.succeed(true) : Deferred.await(granted)
}

/** To a session that is loaded. If the request `changesIt`, the session takes in the answer. */
export const toSession = (
  { run, session }: LoadedSession,
  queued: Queued,
  { changesIt }: { readonly changesIt: boolean },
): Handling<boolean> => {
  const message = Message.about(queued.message, session.id())
  const { sessionId } = queued.message
  const withEditorsId = (result: Fields) =>
    message !== queued.message && result.sessionId === session.id() ? { ...result, sessionId } : result
  const observe = (result: unknown) => changesIt && session.observe(message.method, message.params, result)
  return Effect.suspend(() => exchange(run, { ...queued, message }, withEditorsId, observe))
}

/** A session that has moved to a new id is listed under the one that the editor knows, and only once. */
const relisted = (threads: ReadonlyArray<Thread>, result: Fields): Fields => {
  const moved = new Map<unknown, unknown>(threads.map((_) => [_.nativeSessionId, _.editorId]))
  const listed = list(result.sessions)
  const superseded = new Set<unknown>(listed.map(({ sessionId }) => moved.get(sessionId)))
  const current = listed.filter(({ sessionId }) => !superseded.has(sessionId))
  return { ...result, sessions: current.map((_) => ({ ..._, sessionId: moved.get(_.sessionId) ?? _.sessionId })) }
}

/** A session that is no thread keeps its process running until the editor ends it: nothing could resume it. */
const followIfNoThread = (
  { sessionsWithoutThread }: Context,
  run: AgentRun,
  { method, sessionId }: Message.Message,
) => {
  if (sessionId === undefined || !/^session\/(prompt|close|delete)$/.test(method)) return
  const letGo = sessionsWithoutThread.get(sessionId)
  sessionsWithoutThread.delete(sessionId)
  if (method === "session/prompt") {
    sessionsWithoutThread.set(
      sessionId,
      run.keep(unknown(`the agent holds the session ${sessionId}, which is no thread`)),
    )
  }
  letGo?.()
}

/** To the agent, for no thread. It may start the agent, and resumes nothing. */
export const toAgent: (context: Context, queued: Queued) => Handling<boolean> = Effect.fnUntraced(
  function* (context, queued) {
    const { relay, store, agent } = context
    const { message } = queued
    const subject = Handshake.subjectOf(message)
    if (subject !== undefined) relay.handshake.forgetIfRefused(subject)
    const moved =
      message.method === "session/list" ? yield* Effect.orElseSucceed(store.moved(agent.name), () => []) : []
    const run = yield* relay.use
    yield* message.method === "session/prompt" ? run.process.tree.beginWork : Handshake.beforeSending(run, message)
    const relist = (result: Fields) => (moved.length > 0 ? relisted(moved, result) : result)
    // Returned, not run: the Scope closes first, and the unanswered request itself keeps the process running.
    return exchange(run, queued, relist, () => {
      Handshake.granted(relay.handshake, agent.profile, message)
      followIfNoThread(context, run, message)
    })
  },
  Effect.scoped,
  Effect.flatten,
)
