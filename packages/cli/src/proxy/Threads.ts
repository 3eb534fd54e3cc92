/** Gives the editor's sessions their threads: at a start, a fork or a load, and until a close. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { text } from "@torpor/adapters/acp/Wire"
import type { Store } from "@torpor/core/store/Store"
import type { Thread, ThreadId } from "@torpor/core/thread/Thread"
import * as TorporError from "@torpor/core/TorporError"
import type { Context } from "./Context.ts"
import type * as Message from "./Message.ts"
import * as Seat from "./Seat.ts"

export type Attempt<A, R = never> = Effect.Effect<A, TorporError.TorporError, R>

/** An editor that restarts its agent does not wait for the old one to go. */
const HANDOVER = Schedule.spaced(100).pipe(Schedule.upTo({ duration: 5000 }))

/** A thread whose session was deleted has this for its editor's id, until its connection is over and it can be removed. */
const tombstone = (thread: ThreadId): string => `deleted-${thread}`

export const bury = ({ host }: Context, seat: Seat.Seat): Attempt<void> =>
  host.alias({ thread: seat.thread, editorId: (seat.editorId = tombstone(seat.thread)) })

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

export const attach: (context: Context, thread: ThreadId, request: Message.Message) => Attempt<Seat.Seat> =
  Effect.fnUntraced(function* ({ host, seats, scope }: Context, thread: ThreadId, request: Message.Message) {
    const own = yield* Scope.fork(scope)
    yield* host.attach(thread).pipe(
      Effect.retry({ while: ({ reason }) => reason._tag === "Elsewhere", schedule: HANDOVER }),
      Scope.provide(own),
      Effect.onError(() => Scope.close(own, Exit.void)),
    )
    const setup = Seat.setupOf(request)
    const seat: Seat.Seat = {
      thread,
      scope: own,
      editorId: undefined,
      nativeId: undefined,
      setup,
      controls: {},
      held: [],
    }
    seats.set(thread, seat)
    return seat
  })

/** The thread's record, if it was deleted or never had a message. No agent can open such a session again. */
const ifEmpty = Effect.fnUntraced(function* (store: Store["Service"], id: ThreadId) {
  const [thread] = yield* store.find(id)
  if (thread?.editorId === tombstone(id)) return thread.leftovers.length === 0 ? thread : undefined
  return thread?.prompted === false && (yield* store.cursor(id, 1)) === 0 ? thread : undefined
})

export const detach: (context: Context, seat: Seat.Seat) => Effect.Effect<void> = Effect.fnUntraced(function* (
  { host, store, seats },
  { thread, scope },
) {
  seats.delete(thread)
  yield* Effect.ignore(
    Effect.flatMap(ifEmpty(store, thread), (empty) => (empty ? host.remove({ thread }) : Effect.void)),
  )
  yield* Scope.close(scope, Exit.void)
})

/** Removes the threads that an editor deleted or never used: these, once closed, and any that a killed proxy left. */
export const sweep: (store: Store["Service"], seats: Seat.Seats) => Effect.Effect<void> = Effect.fnUntraced(
  function* (store, seats) {
    for (const id of [...seats.keys(), ...(yield* store.unused).map(({ id }) => id)]) {
      const empty = yield* ifEmpty(store, id)
      if (empty?.state === "unloaded") yield* store.remove(id, empty)
    }
  },
  (effect) => Effect.ignore(effect),
)

/** Loads the thread if need be, and keeps it so until the Scope closes. */
export const wake = (
  { host }: Context,
  seat: Seat.Seat,
  { method }: Message.Message,
): Attempt<Seat.Live, Scope.Scope> =>
  Effect.flatMap(host.wake({ thread: seat.thread, cause: `the editor's ${method}` }), () =>
    seat.live === undefined
      ? TorporError.gone("The agent went away. Try again.")
      : Effect.as(seat.live.session.reload.finished, seat.live),
  )

/**
 * Unloads an agent that lacks turns which another program has added. Whatever it wrote next, be it only a setting, would
 * drop them from the conversation. The host does the same before each message.
 */
export const unloadIfBehind = ({ host }: Context, { thread, live }: Seat.Seat): Attempt<void> =>
  Effect.asVoid(Effect.when(host.unload({ thread }), live?.session.isBehind ?? Effect.succeed(false)))

const LAST_EXITS = Schedule.spaced(100).pipe(Schedule.upTo({ duration: 3000 }))

/** Unloads a session that the editor has closed. Its last processes may take a moment to exit. */
export const unloadClosed = ({ host }: Context, { thread }: Seat.Seat): Effect.Effect<void> =>
  host
    .unload({ thread })
    .pipe(
      Effect.retry({ while: ({ reason }) => reason._tag === "Blocked", schedule: LAST_EXITS }),
      Effect.ignore({ log: "Debug" }),
    )

const CLOSE_POLL_MS = 20

/** The thread's record, once a close that is under way is over or called off. */
export const settled = (store: Store["Service"], known: Thread): Attempt<Thread> =>
  Effect.flatMap(store.find(known.id), ([thread = known]) =>
    thread.state === "unloading" ? Effect.delay(settled(store, thread), CLOSE_POLL_MS) : Effect.succeed(thread),
  )

/** Makes a thread for a session that Torpor has not seen. The agent's answer goes straight to the editor. */
export const begin: (context: Context, request: Message.Message) => Attempt<void> = Effect.fnUntraced(
  function* (context, request) {
    const { host, agent } = context
    const { id: thread } = yield* host.start({ agent: agent.name, cwd: text(request.params.cwd), another: true })
    const seat = yield* attach(context, thread, request)
    const isNew = request.method === "session/new" || request.method === "session/fork"
    const alias = Effect.suspend(() => (seat.editorId ? host.alias({ thread, editorId: seat.editorId }) : Effect.void))
    const answered = Deferred.makeUnsafe<void>()
    seat.first = { request, onAnswered: () => Deferred.doneUnsafe(answered, Effect.void) }
    seat.editorId = isNew ? undefined : request.sessionId

    // The editor has the id while the thread still waits for the agent's MCP servers, and may leave meanwhile.
    if (isNew) yield* Effect.forkChild(Effect.andThen(Deferred.await(answered), Effect.ignore(alias)))

    const open = Effect.map(wake(context, seat, request), ({ emit }) => {
      if (request.method !== "session/new") emit({ _tag: "Changed", prompted: true })
    })
    // A new session whose id the editor has been given stays a thread, and its first prompt starts it anew. Any other
    // would come back without its history.
    const isKept = () => request.method === "session/new" && seat.editorId !== undefined
    // The alias is unique, so of two editors that load one session at once, only one gets any further.
    yield* Effect.andThen(alias, Effect.scoped(open)).pipe(
      Effect.catchIf(isKept, () => Effect.void),
      // When the editor leaves, the seat stays for the sweep that follows the close.
      Effect.tapError(() => detach(context, seat)),
    )
    if (isNew) yield* alias
  },
)
