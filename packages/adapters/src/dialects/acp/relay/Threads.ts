/** Gives the editor's sessions their threads: at a start, a fork or a load, and until a close. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Thread, ThreadId } from "@torpor/core/model/Thread"
import { type Attempt, gone } from "@torpor/core/model/TorporError"
import * as Message from "@torpor/core/relay/Message"
import * as Session from "@torpor/core/relay/Session"
import * as Unused from "@torpor/core/relay/Unused"
import { text } from "../Wire.ts"
import type { Context } from "./Context.ts"
import { type EditorSession, type LoadedSession, setupOf } from "./EditorSession.ts"

export const recorded = ({ host, store, agent }: Context, sessionId: string): Attempt<Thread | undefined> =>
  Session.threadOf(host, store, { agent: agent.name, sessionId })

/** The thread of a session that the editor opens. If this window has the session, and its thread was removed as unused, it is stored again. */
export const toOpen: (
  context: Context,
  sessionId: string,
  editorSession: EditorSession | undefined,
) => Attempt<Thread | undefined, Scope.Scope> = Effect.fnUntraced(function* (context, sessionId, editorSession) {
  const known = yield* recorded(context, sessionId)
  if (known !== undefined || editorSession === undefined) return known
  yield* Effect.ignore(editorSession.take, { log: "Debug" })
  return yield* recorded(context, sessionId)
})

/** Notes that the editor has opened the thread. That does not make the thread this host's own. */
export const add = (
  { host, store, editorSessions }: Context,
  thread: ThreadId,
  request: Message.Message,
): EditorSession => {
  const session = Session.make(host, store, { thread })
  const editorSession = { ...session, editorId: undefined, setup: setupOf(request), controls: {} }
  editorSessions.set(thread, editorSession)
  return editorSession
}

/** Forgets a session that the editor has closed, and removes its thread if that was never used. */
export const forget: (context: Context, editorSession: EditorSession) => Effect.Effect<void> = Effect.fnUntraced(
  function* ({ host, store, editorSessions }: Context, { thread }: EditorSession) {
    editorSessions.delete(thread)
    const [record] = yield* store.find(thread)
    if (record !== undefined && (yield* Unused.isUnused(store, record))) yield* host.remove({ thread })
  },
  (effect) => Effect.ignore(effect, { log: "Debug" }),
)

/** Makes the thread this host's own until the Scope closes. The agent works in the folder that this window has it in. */
export const take: (context: Context, editorSession: EditorSession) => Attempt<void, Scope.Scope> = Effect.fnUntraced(
  function* ({ host, agent }, { take, thread, setup }) {
    yield* take
    yield* host.move({ thread, cwd: text(setup.cwd), agent: agent.name })
  },
)

export const markDeleted = ({ host }: Context, editorSession: EditorSession): Attempt<void> => {
  const { thread } = editorSession
  const change = Unused.deleted(thread)
  editorSession.editorId = change.editorId
  return host.alias({ thread, ...change })
}

/** The message, under the id by which the agent has saved a session that is not loaded here. */
export const asSaved = (
  { store }: Context,
  { thread }: EditorSession,
  message: Message.Message,
): Attempt<Message.Message> =>
  Effect.map(store.find(thread), ([record]) => Message.about(message, record?.nativeSessionId ?? undefined))

/** Loads the thread if need be, and keeps it so until the Scope closes. */
export const wake = (
  { host }: Context,
  editorSession: EditorSession,
  { method }: Message.Message,
): Attempt<LoadedSession, Scope.Scope> =>
  Effect.flatMap(host.wake({ thread: editorSession.thread, cause: `the editor's ${method}` }), () =>
    editorSession.loaded === undefined ? gone("The agent went away. Try again.") : Effect.succeed(editorSession.loaded),
  )

/**
 * Unloads an agent that lacks turns which another program has added. Whatever it wrote next, be it only a setting, would
 * drop them from the conversation. The host does the same before each message.
 */
export const unloadIfBehind = ({ host }: Context, { thread, loaded }: EditorSession): Attempt<void> =>
  Effect.asVoid(Effect.when(host.unload({ thread }), loaded?.session.isBehind ?? Effect.succeed(false)))

const LAST_EXITS = Schedule.spaced(100).pipe(Schedule.upTo({ duration: 3000 }))

/** Unloads a session that the editor has closed. Its last processes may take a moment to exit. */
export const unloadClosed = ({ host }: Context, { thread }: EditorSession): Effect.Effect<void> =>
  host
    .unload({ thread })
    .pipe(
      Effect.retry({ while: ({ reason }) => reason._tag === "Blocked", schedule: LAST_EXITS }),
      Effect.ignore({ log: "Debug" }),
    )

/** Makes a thread for a session that Torpor has not seen. The agent's answer goes straight to the editor. */
export const begin: (context: Context, request: Message.Message) => Attempt<void, Scope.Scope> = Effect.fnUntraced(
  function* (context, request) {
    const { host, agent } = context
    const { id: thread } = yield* host.start({ agent: agent.name, cwd: text(request.params.cwd), another: true })
    const editorSession = add(context, thread, request)
    yield* editorSession.take
    const isNew = request.method === "session/new" || request.method === "session/fork"
    // Until the agent has named the session, the thread's own id stands in. That marks it as an editor's, should this one quit.
    const alias = Effect.suspend(() => host.alias({ thread, editorId: editorSession.editorId ?? thread }))
    const answered = Deferred.makeUnsafe<void>()
    editorSession.openingRequest = { request, onAnswered: () => Deferred.doneUnsafe(answered, Effect.void) }
    editorSession.editorId = isNew ? undefined : request.sessionId

    // The editor has the id while the thread still waits for the agent's MCP servers, and may leave meanwhile.
    if (isNew) yield* Effect.forkChild(Effect.andThen(Deferred.await(answered), Effect.ignore(alias, { log: "Debug" })))

    const open = Effect.map(wake(context, editorSession, request), ({ emit }) => {
      if (request.method !== "session/new") emit({ _tag: "Changed", prompted: true })
    })
    // A new session whose id the editor has been given stays a thread, and its first prompt starts it anew. Any other
    // would come back without its history.
    const isKept = () => request.method === "session/new" && editorSession.editorId !== undefined
    // The alias is unique, so of two editors that load one session at once, only one gets any further.
    yield* Effect.andThen(alias, Effect.scoped(open)).pipe(
      Effect.catchIf(isKept, () => Effect.void),
      // When the editor leaves, its session stays for the sweep that follows the close.
      Effect.tapError(() => forget(context, editorSession)),
    )
    if (isNew) yield* alias
  },
)
