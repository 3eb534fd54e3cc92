/** Gives the editor's sessions their threads: at a start, a fork or a load, and until a close. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { text } from "../Wire.ts"
import type { Store } from "@torpor/core/store/Store"
import type { Thread, ThreadId } from "@torpor/core/model/Thread"
import * as TorporError from "@torpor/core/model/TorporError"
import type { Attempt } from "@torpor/core/model/TorporError"
import * as RelaySession from "@torpor/core/relay/Session"
import type { Context } from "./Context.ts"
import type * as Message from "@torpor/core/relay/Message"
import { type EditorSession, type LoadedSession, setupOf, type EditorSessions } from "./EditorSession.ts"

/** A thread whose session was deleted has this for its editor's id, until its connection is over and it can be removed. */
const tombstone = (thread: ThreadId): string => `deleted-${thread}`

export const markDeleted = ({ host }: Context, editorSession: EditorSession): Attempt<void> =>
  host.alias({ thread: editorSession.thread, editorId: (editorSession.editorId = tombstone(editorSession.thread)) })

/** The thread of a session that the editor names. Another agent's thread may hold the same native session. */
export const recorded = ({ store, agent }: Context, sessionId: string): Attempt<Thread | undefined> =>
  Effect.map(store.find(sessionId), (threads) =>
    threads.find(
      ({ id, editorId, ..._ }) =>
        _.agent === agent.name &&
        editorId !== tombstone(id) &&
        (editorId === sessionId || _.nativeSessionId === sessionId),
    ),
  )

export const attach = (
  { host, editorSessions, scope }: Context,
  thread: ThreadId,
  request: Message.Message,
): Attempt<EditorSession> =>
  Effect.map(Scope.provide(RelaySession.attach(host, thread), scope), (session) => {
    const editorSession = { ...session, editorId: undefined, setup: setupOf(request), controls: {} }
    editorSessions.set(thread, editorSession)
    return editorSession
  })

/** The thread's record, if it was deleted or never had a message. No agent can open such a session again. */
const ifEmpty = Effect.fnUntraced(function* (store: Store["Service"], id: ThreadId) {
  const [thread] = yield* store.find(id)
  if (thread?.editorId === tombstone(id)) return thread.leftovers.length === 0 ? thread : undefined
  return thread?.prompted === false && (yield* store.cursor(id, 1)) === 0 ? thread : undefined
})

export const detach: (context: Context, editorSession: EditorSession) => Effect.Effect<void> = Effect.fnUntraced(
  function* ({ host, store, editorSessions }, editorSession) {
    const { thread } = editorSession
    editorSessions.delete(thread)
    const removeIfEmpty = Effect.flatMap(ifEmpty(store, thread), (empty) =>
      empty ? host.remove({ thread }) : Effect.void,
    )
    yield* Effect.ignore(removeIfEmpty, { log: "Debug" })
    yield* editorSession.detach
  },
)

/** Removes the threads that an editor deleted or never used: these, once closed, and any that a killed proxy left. */
export const sweep: (store: Store["Service"], editorSessions: EditorSessions) => Effect.Effect<void> =
  Effect.fnUntraced(
    function* (store, editorSessions) {
      for (const id of [...editorSessions.keys(), ...(yield* store.unused).map(({ id }) => id)]) {
        const empty = yield* ifEmpty(store, id)
        if (empty?.state === "unloaded") yield* store.remove(id, empty)
      }
    },
    (effect) => Effect.ignore(effect, { log: "Debug" }),
  )

/** Loads the thread if need be, and keeps it so until the Scope closes. */
export const wake = (
  { host }: Context,
  editorSession: EditorSession,
  { method }: Message.Message,
): Attempt<LoadedSession, Scope.Scope> =>
  Effect.flatMap(host.wake({ thread: editorSession.thread, cause: `the editor's ${method}` }), () =>
    editorSession.loaded === undefined
      ? TorporError.gone("The agent went away. Try again.")
      : Effect.succeed(editorSession.loaded),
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

/** The thread's record, once a wake or a close that is under way is over. */
export const settled = ({ host, store }: Context, known: Thread): Attempt<Thread> =>
  Effect.map(Effect.andThen(Effect.scoped(host.attach(known.id)), store.find(known.id)), ([thread = known]) => thread)

/** Makes a thread for a session that Torpor has not seen. The agent's answer goes straight to the editor. */
export const begin: (context: Context, request: Message.Message) => Attempt<void> = Effect.fnUntraced(
  function* (context, request) {
    const { host, agent } = context
    const { id: thread } = yield* host.start({ agent: agent.name, cwd: text(request.params.cwd), another: true })
    const editorSession = yield* attach(context, thread, request)
    const isNew = request.method === "session/new" || request.method === "session/fork"
    const alias = Effect.suspend(() =>
      editorSession.editorId ? host.alias({ thread, editorId: editorSession.editorId }) : Effect.void,
    )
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
      Effect.tapError(() => detach(context, editorSession)),
    )
    if (isNew) yield* alias
  },
)
