/** What becomes of each message of the editor's. Only what needs the live conversation wakes a thread. */
import { randomUUID } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Controls from "@torpor/adapters/acp/Controls"
import { type Fields, isArchive, list } from "@torpor/adapters/acp/Wire"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Follow from "@torpor/core/protocol/Follow"
import { Content } from "@torpor/core/thread/Event"
import type { Settings, Thread } from "@torpor/core/thread/Thread"
import type { TorporError } from "@torpor/core/TorporError"
import * as Close from "./Close.ts"
import type { Context } from "./Context.ts"
import { load } from "./Load.ts"
import * as Message from "./Message.ts"
import * as Seat from "./Seat.ts"
import { relayPrompt } from "./SharedAdapter.ts"
import { isLogin, type Run } from "./Supervisor.ts"
import * as Threads from "./Threads.ts"

type Handling<A = void> = Effect.Effect<A, TorporError | AdapterError, Scope.Scope>

/** A message, and the way to say that it has reached the agent, so that the next one of its session may follow. */
export interface Errand {
  readonly message: Message.Message
  readonly passed: () => void
}

/** Requests that an agent answers from its files, or that only look. They go to the agent, and resume nothing. */
const NEEDS_NO_SESSION = /^(_?session\/(read|options|set_title|rename|archive|unarchive)$|qwen\/status\/)/

const MAX_HELD = 100

const isContent = Schema.is(Schema.Array(Content))

/** Passes a message on, and waits for its answer. Gives whether the agent granted it. */
const exchange = (
  send: (forward: (run: Run) => void) => Handling,
  { message, passed }: Errand,
  hooks: {
    readonly rewrite?: (result: Fields) => Fields
    readonly onResult?: (run: Run, result: unknown) => void
  } = {},
): Handling<boolean> =>
  Effect.suspend(() => {
    const granted = Deferred.makeUnsafe<boolean>()
    const forward = (run: Run) => {
      run.forward(message, {
        rewrite: hooks.rewrite,
        settle: (exit) => {
          if (Exit.isSuccess(exit)) hooks.onResult?.(run, exit.value)
          Deferred.doneUnsafe(granted, Effect.succeed(Exit.isSuccess(exit)))
        },
      })
      passed()
    }
    return Effect.andThen(send(forward), message.id === undefined ? Effect.succeed(true) : Deferred.await(granted))
  })

/** The same, for a session that is loaded. */
const inSession = ({ run, session }: Seat.Live, errand: Errand, changesIt: boolean): Handling<boolean> => {
  const message = Message.about(errand.message, session.id())
  const { sessionId } = errand.message
  return exchange(
    (forward) => Effect.sync(() => forward(run)),
    { ...errand, message },
    {
      rewrite: (result) =>
        message !== errand.message && result.sessionId === session.id() ? { ...result, sessionId } : result,
      onResult: (_, result) => changesIt && session.observe(message.method, message.params, result),
    },
  )
}

/** A session that has moved to a new id is listed under the one that the editor knows, and only once. */
const relisted = (threads: ReadonlyArray<Thread>, result: Fields): Fields => {
  const moved = new Map<unknown, unknown>(threads.map((_) => [_.nativeSessionId, _.editorId]))
  const listed = list(result.sessions)
  const superseded = new Set<unknown>(listed.map(({ sessionId }) => moved.get(sessionId)))
  const current = listed.filter(({ sessionId }) => !superseded.has(sessionId))
  return { ...result, sessions: current.map((_) => ({ ..._, sessionId: moved.get(_.sessionId) ?? _.sessionId })) }
}

/** A message that concerns no thread. It may start the agent, and resumes nothing. */
const unbound = Effect.fnUntraced(function* ({ supervisor, store, agent }: Context, errand: Errand) {
  const { method, sessionId } = errand.message
  supervisor.makeWay(errand.message)
  if (isLogin(method)) yield* supervisor.current()?.tree.beginWork ?? Effect.void
  const moved = method === "session/list" ? yield* Effect.orElseSucceed(store.moved(agent.name), () => []) : []
  return yield* exchange(supervisor.use, errand, {
    rewrite: moved.length > 0 ? (result) => relisted(moved, result) : undefined,
    onResult: (run) => {
      supervisor.remember(errand.message)
      if (sessionId !== undefined && method === "session/prompt") run.strays.add(sessionId)
      else if (sessionId !== undefined && /^session\/(close|delete)$/.test(method)) run.strays.delete(sessionId)
    },
  })
})

const prompt = Effect.fnUntraced(function* (
  context: Context,
  seat: Seat.Seat,
  request: Message.Message,
  content: ReadonlyArray<Content>,
) {
  const { host, editor, agent } = context
  const { thread, live } = seat
  // The agent decides what a prompt during a turn means: it may queue it, or steer by it.
  if (live?.session.isRunning()) return yield* live.session.submit({ id: null, content }, relayPrompt(live, request))

  const messageId = randomUUID()
  const submitted = Deferred.makeUnsafe<void>()
  seat.prompt = { messageId, request, onSent: () => Deferred.doneUnsafe(submitted, Effect.void) }
  const sent = yield* host.send({ thread, content, messageId })
  yield* Effect.raceFirst(Deferred.await(submitted), Stream.runDrain(Follow.turn(host, sent))).pipe(
    Effect.catchIf(
      ({ reason }) => reason._tag === "Cancelled" && agent.greeting.version === 1,
      () => Effect.sync(() => editor.respond(request, { stopReason: "cancelled" })),
    ),
    // The editor is told that the message did not run, so it must not run later.
    Effect.tapError(() => Effect.ignore(host.cancel({ thread, messageId }))),
    Effect.ensuring(Effect.sync(() => (seat.prompt = undefined))),
  )
})

/** Records a setting for the next wake, and answers as the agent would. */
const record = ({ host, editor }: Context, seat: Seat.Seat, request: Message.Message, settings: Settings) =>
  Effect.map(host.set({ thread: seat.thread, settings }), () => {
    const before = seat.controls
    seat.controls = Controls.showing(before, settings)
    const answer = Controls.answer(seat.controls, request)
    const known = "configOptions" in answer ? { ...before, ...answer } : { ...before, modes: seat.controls.modes }
    Seat.announce(editor, seat, known, seat.controls)
    editor.respond(request, answer)
  })

const end = Effect.fnUntraced(function* (context: Context, seat: Seat.Seat, errand: Errand) {
  const { editor, agent } = context
  const deletes = errand.message.method === "session/delete"
  const letGo = Threads.detach(context, seat)
  // The next message of this session waits for all of this.
  const quiet = { ...errand, passed: () => {} }

  if (seat.live === undefined) {
    const message = Message.about(errand.message, seat.nativeId)
    if (deletes && !(yield* unbound(context, { ...quiet, message }))) return
    if (deletes) yield* Threads.bury(context, seat)
    yield* letGo
    return editor.respond(errand.message, {})
  }
  const ask = Threads.wake(context, seat, errand.message).pipe(
    Effect.tap((live) => (deletes ? Effect.void : Close.copyHistory(live))),
    Effect.flatMap((live) => inSession(live, quiet, true)),
  )
  if (!(yield* Effect.scoped(ask))) return seat.live?.session.reload.stay()
  if (deletes) yield* Threads.bury(context, seat)
  // In a shared process, the thread counts as loaded until its group goes.
  if (agent.profile.separate) yield* Threads.unloadClosed(context, seat)
  if (seat.live === undefined) yield* letGo
  else seat.whenUnloaded = letGo
})

const seated = Effect.fnUntraced(function* (context: Context, seat: Seat.Seat, errand: Errand) {
  const { message } = errand
  const { id, method, params } = message
  const { live } = seat

  if (id === undefined) {
    if (live?.session.id() !== undefined && live.run.isOpen()) yield* inSession(live, errand, false)
    else if (method !== "session/cancel" && seat.held.push(message) > MAX_HELD) seat.held.shift()
    return
  }
  if (method === "session/prompt" && isContent(params.prompt))
    return yield* prompt(context, seat, message, params.prompt)
  const cannotClose = method === "session/close" && !context.agent.greeting.closes
  if (/^session\/(close|delete)$/.test(method) && !cannotClose) return yield* end(context, seat, errand)
  if (isArchive(method) && live?.run.isOpen()) return yield* end(context, seat, errand)
  if (method === "session/status" && !live?.run.isOpen()) return context.editor.respond(message, { status: "open" })
  if (method === "session/status" || cannotClose || NEEDS_NO_SESSION.test(method)) {
    if (live?.run.isOpen()) yield* inSession(live, errand, false)
    else yield* unbound(context, { ...errand, message: Message.about(message, seat.nativeId) })
    return
  }
  yield* Threads.unloadIfBehind(context, seat)
  const settings = seat.live === undefined ? Controls.asked(seat.controls, message) : undefined
  if (settings !== undefined) return yield* record(context, seat, message, settings)

  const woken = yield* Threads.wake(context, seat, message)
  if (method === "session/fork") yield* Threads.begin(context, Message.about(message, woken.session.id()))
  else yield* inSession(woken, errand, true)
})

export const handle: (context: Context, errand: Errand) => Handling = Effect.fnUntraced(function* (context, errand) {
  const { message } = errand
  const { id, method, sessionId } = message
  const seat = sessionId === undefined ? undefined : Seat.find(context.seats, (_) => _.editorId === sessionId)
  const opens = id !== undefined && /^session\/(new|load|resume|fork)$/.test(method)

  if (opens && sessionId !== undefined && method !== "session/fork") {
    const known = yield* Threads.recorded(context, sessionId)
    return yield* known === undefined ? Threads.begin(context, message) : load(context, known, message)
  }
  if (seat !== undefined) return yield* seated(context, seat, errand)
  if (opens) return yield* Threads.begin(context, message)

  // With no agent running, there is nothing that these could be about.
  const isAboutRun = id === undefined && (sessionId !== undefined || method === "mcp/message")
  if (isAboutRun && context.supervisor.current() === undefined) return
  const granted = yield* unbound(context, errand)
  const deleted = granted && method === "session/delete" ? yield* Threads.recorded(context, sessionId ?? "") : undefined
  if (deleted !== undefined) yield* context.host.remove({ thread: deleted.id })
})
