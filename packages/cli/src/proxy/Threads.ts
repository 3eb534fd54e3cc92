/** Gives the editor's sessions their threads: at a start, a fork or a load, and until a close. */
import { realpathSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import * as Checkpoint from "@torpor/adapters/acp/Checkpoint"
import * as Controls from "@torpor/adapters/acp/Controls"
import * as History from "@torpor/adapters/acp/History"
import { fields, text } from "@torpor/adapters/acp/Wire"
import { command } from "@torpor/core/idle/Blocker"
import type { Store } from "@torpor/core/store/Store"
import { explain } from "@torpor/core/thread/Verify"
import { settingNames, settingsOf, type Thread, type ThreadId } from "@torpor/core/thread/Thread"
import * as TorporError from "@torpor/core/TorporError"
import type { Context } from "./Context.ts"
import * as Message from "./Message.ts"
import * as Mirror from "./Mirror.ts"
import * as Seat from "./Seat.ts"
import { relay } from "./SharedAdapter.ts"

type Attempt<A, R = never> = Effect.Effect<A, TorporError.TorporError, R>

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

const attach = Effect.fnUntraced(function* (
  { host, seats, scope }: Context,
  thread: ThreadId,
  request: Message.Message,
) {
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

/** Makes a thread for a session that Torpor has not seen. The agent's answer goes straight to the editor. */
export const begin: (context: Context, request: Message.Message) => Attempt<void> = Effect.fnUntraced(
  function* (context, request) {
    const { host, agent } = context
    const { id: thread } = yield* host.start({ agent: agent.name, cwd: text(request.params.cwd), another: true })
    const seat = yield* attach(context, thread, request)
    const isNew = request.method === "session/new" || request.method === "session/fork"
    const alias = Effect.suspend(() => (seat.editorId ? host.alias({ thread, editorId: seat.editorId }) : Effect.void))
    seat.first = request
    seat.editorId = isNew ? undefined : request.sessionId

    const open = Effect.map(wake(context, seat, request), ({ emit }) => {
      if (request.method !== "session/new") emit({ _tag: "Changed", prompted: true })
    })
    // A new session whose id the editor has been given stays a thread, and its first prompt starts it anew. Any other
    // would come back without its history.
    const isKept = () => request.method === "session/new" && seat.editorId !== undefined
    // The alias is unique, so of two editors that load one session at once, only one gets any further.
    yield* Effect.andThen(alias, Effect.scoped(open)).pipe(
      Effect.catchIf(isKept, () => Effect.void),
      Effect.onError(() => detach(context, seat)),
    )
    if (isNew) yield* alias
  },
)

/** The session's controls, if the store can stand in for the agent. */
const mirrored = Effect.fnUntraced(function* ({ agent, env }: Context, thread: Thread) {
  const known = Checkpoint.from(thread.checkpoint)
  if (thread.state !== "unloaded" || known?.dialect !== agent.greeting.dialect) return undefined
  const place = { env, cwd: thread.cwd, sessionId: thread.nativeSessionId ?? "" }
  const isUnchanged = Effect.orElseSucceed(History.isUnchanged(agent.profile.archive, place, known), () => false)
  const isWhole = !thread.prompted || (known.isMirror && (yield* isUnchanged))
  return isWhole ? Controls.showing(known.controls, settingsOf(thread)) : undefined
})

const resolved = Option.liftThrowable((folder: string) => realpathSync(folder))

/** The agent would work in the one folder, and the thread be verified against the other. */
const refuseOtherFolder = ({ name, cwd }: Thread, asked = cwd): Attempt<void> =>
  asked === cwd || Option.contains(resolved(asked), cwd)
    ? Effect.void
    : TorporError.invalid(
        `Thread "${name}" works in ${cwd}. To go on in ${asked}, run ${command("rm", name)} and open it again: the agent keeps the conversation.`,
      )

/** Opens a session that has a thread: from the store if that shows all of it, or else through the agent. */
export const load: (context: Context, known: Thread, request: Message.Message) => Attempt<void, Scope.Scope> =
  Effect.fnUntraced(function* (context, known, request) {
    const { host, store, editor, seats } = context
    const { params, sessionId } = request
    yield* refuseOtherFolder(known, text(params.cwd))
    const seat = seats.get(known.id) ?? (yield* attach(context, known.id, request))
    Object.assign(seat, { editorId: sessionId, setup: Seat.setupOf(request), whenUnloaded: undefined })

    const [thread = known] = yield* store.find(known.id)
    const controls = Mirror.canAnswer(request) ? yield* mirrored(context, thread) : undefined
    if (controls !== undefined && Controls.canRecord(controls, params)) {
      seat.nativeId = thread.nativeSessionId ?? undefined
      seat.controls = Controls.opening(controls, params)
      const [before, now] = [Controls.settings(controls), Controls.settings(seat.controls)]
      const changed = settingNames.filter((name) => now[name] !== before[name])
      if (changed.length > 0) yield* host.set({ thread: thread.id, settings: Struct.pick(now, changed) })
      return yield* Mirror.answer(context, thread.id, request, seat.controls)
    }

    seat.controls = {}
    const { run, session } = yield* Effect.onError(wake(context, seat, request), () =>
      seat.live === undefined ? detach(context, seat) : Effect.void,
    )
    // A session with no history is not one that an agent can load.
    if (!thread.prompted && params.configOptions === undefined && !session.isRunning()) {
      return yield* Mirror.answer(context, thread.id, request, session.controls())
    }
    let shown: Controls.Controls = {}
    const relayed = relay(run, Message.about(request, session.id()), (result) => (shown = fields(result)))
    yield* Effect.mapError(session.reload.forEditor(relayed), (error) => TorporError.make(explain(thread, error)))
    Seat.announce(editor, seat, shown, session.controls())
  })
