/** What becomes of each message of the client's. Only what needs the live thread wakes it. */
import { existsSync } from "node:fs"
import { resolve } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type { Content } from "@torpor/core/model/Event"
import { MARKER } from "@torpor/core/process/ProcessTable"
import * as Message from "@torpor/core/relay/Message"
import type { Handling } from "@torpor/core/relay/Relay"
import { type Fields, fields, list, text } from "@torpor/core/wire/Fields"
import * as Rollout from "../../../agents/codex/Rollout.ts"
import * as Servers from "../../../agents/codex/Servers.ts"
import * as Wire from "../Wire.ts"
import { type Context, find, isAsleep, type OpenThread } from "./Context.ts"
import * as Threads from "./Threads.ts"

/** What Codex answers from its files, and does for a thread that is not loaded too. */
const NEEDS_NO_THREAD =
  /^thread\/(read|searchOccurrences|(turns|items|timeline|queue|attachment)\/list|items\/read|goal\/get|name\/set|section\/move|(metadata|readState)\/update)$/

/** What begins something that lives in Codex's memory, and that Torpor cannot repeat. */
const UNREPEATABLE =
  /^(thread\/(realtime\/start|increment_elicitation|environment\/attach)|mcpServer\/event\/stream\/start)$/

/** The parameters of a resume for which Codex loads an unsubscribed thread anew. */
const OVERRIDES = [
  "config",
  "model",
  "sandbox",
  "permissions",
  "approvalPolicy",
  "baseInstructions",
  "developerInstructions",
]

/** Shows the threads in a result as the client believes them to be: those that sleep are idle. */
const asIfLoaded = (context: Context, method: string, result: Fields): Fields => {
  const sleepers = [...context.threads.values()].filter(isAsleep)
  if (sleepers.length === 0) return result
  if (method === "thread/loaded/list") {
    const { data, nextCursor } = result
    return Array.isArray(data) && !nextCursor
      ? { ...result, data: [...new Set([...data, ...sleepers.map(({ threadId }) => threadId)])] }
      : result
  }
  const shown = (part: Fields): Fields => {
    if (Predicate.isObject(part.thread)) return { ...part, thread: shown(part.thread) }
    if (Array.isArray(part.data) && part.data.every(Predicate.isObject)) return { ...part, data: part.data.map(shown) }
    const sleeper = sleepers.find(({ threadId }) => "status" in part && threadId === part.id)
    return sleeper === undefined
      ? part
      : { ...part, status: { type: "idle" }, canAcceptDirectInput: true, environments: sleeper.settings.environments }
  }
  return /^thread\/(read|list|search|metadata\/)/.test(method) ? shown(result) : result
}

/** Passes a message on at once, and gives the wait for its result. A refusal has none. */
const forward = (context: Context, message: Message.Message): Effect.Effect<Fields | undefined> => {
  const answered = Deferred.makeUnsafe<Fields | undefined>()
  context.run.forward(message, {
    rewrite: (result) => asIfLoaded(context, message.method, result),
    settle: (exit) =>
      Deferred.doneUnsafe(answered, Effect.succeed(Exit.isSuccess(exit) ? fields(exit.value) : undefined)),
  })
  return message.id === undefined ? Effect.undefined : Deferred.await(answered)
}

/** The probe needs the experimental methods, and notifications that the client may not want. */
const extended = ({ optedOut }: Context, request: Message.Message): Message.Message => {
  const { optOutNotificationMethods: unwanted, ...capabilities } = fields(request.params.capabilities)
  if (Array.isArray(unwanted)) for (const method of unwanted) optedOut.add(method)
  return Message.withParams(request, { ...request.params, capabilities: { ...capabilities, experimentalApi: true } })
}

/** A process that the client has Codex start, such as a terminal, is no thread's, and must not pass for a hook. */
const disowned = (request: Message.Message): Message.Message =>
  Message.withParams(request, { ...request.params, env: { ...fields(request.params.env), [MARKER]: "none" } })

/** The message as the thread's history is to show it. Codex gets the client's own. */
const contentOf = ({ params }: Message.Message): ReadonlyArray<Content> => {
  const words = list(params.input).map((part) => text(part.text) ?? `[${text(part.name ?? part.path ?? part.type)}]`)
  return [{ type: "text", text: words.join("\n").trim() || "[no input]" }]
}

/** Passes on a request that needs the thread loaded, and keeps it so until Codex has answered. */
const toLoaded = Effect.fnUntraced(function* (
  context: Context,
  thread: OpenThread,
  request: Message.Message,
  letNextBegin: () => void,
) {
  const { method, params } = request
  const { session, emit } = yield* Threads.wake(context, thread, request)
  if (method.startsWith("mcpServer/")) emit(Servers.used(text(params.server)))
  const answered = forward(context, request)
  letNextBegin()
  const result = yield* answered
  if (result !== undefined && UNREPEATABLE.test(method)) thread.losses.add(`the client's ${method}`)
  // Each rewind begins a new rollout.
  const path = method === "thread/revert" ? text(fields(result?.thread).path) : undefined
  if (path === undefined) return
  const { turn } = yield* Rollout.mark(path)
  session.record(() => ({ rollout: { path, turn } }))
})

/** An archive or a delete closes the thread and moves its history, whatever it is doing. So it gets its receipt first. */
const end = Effect.fnUntraced(function* (context: Context, thread: OpenThread | undefined, request: Message.Message) {
  // Once closed, a thread with no history would be unknown to Codex.
  const hasHistory = existsSync(thread?.loaded?.session.checkpoint?.rollout.path ?? "") || isAsleep(thread)
  if (thread !== undefined && hasHistory) {
    yield* Threads.closeNow(context, thread)
    context.client.notify("thread/status/changed", { threadId: thread.threadId, status: { type: "notLoaded" } })
  }
  if ((yield* forward(context, request)) === undefined) return
  if (thread !== undefined && !hasHistory) yield* Threads.closeNow(context, thread)
  const deleted =
    request.method === "thread/delete" ? yield* Threads.recorded(context, request.sessionId ?? "") : undefined
  if (deleted !== undefined) yield* context.host.remove({ thread: deleted.id })
})

const folderOf = ({ params }: Message.Message, otherwise = ".") => resolve(text(params.cwd) ?? otherwise)

/** Resumes or forks a thread that the client does not have open. */
const openSaved = Effect.fnUntraced(function* (context: Context, request: Message.Message) {
  const { method, params, sessionId: threadId = "" } = request
  const read = context.server.request("thread/read", { threadId }, Wire.Read)
  const saved = yield* Effect.orElseSucceed(
    Effect.map(read, ({ thread }) => thread),
    () => undefined,
  )
  const cwd = folderOf(request, saved?.cwd ?? undefined)
  if (method === "thread/fork") return yield* Threads.begin(context, request, cwd)

  // Codex has its own answers for one that is unknown or archived. One that is loaded is a subagent, or ephemeral.
  const isOrdinary = saved?.status.type === "notLoaded" && !saved.path?.includes("/archived_sessions/")
  if (!isOrdinary || params.history || (params.path && params.path !== saved.path)) return context.run.forward(request)
  const known = yield* Threads.recorded(context, threadId)
  return yield* known ? Threads.open(context, known.id, request, cwd) : Threads.begin(context, request, cwd)
})

const inThread = Effect.fnUntraced(function* (
  context: Context,
  thread: OpenThread,
  request: Message.Message,
  letNextBegin: () => void,
) {
  const { client } = context
  const { method, params } = request
  if (request.id === undefined || NEEDS_NO_THREAD.test(method)) return void forward(context, request)
  switch (method) {
    case "thread/unsubscribe":
      client.respond(request, { status: thread.isSubscribed ? "unsubscribed" : "notSubscribed" })
      if (thread.isSubscribed)
        context.fork(Threads.closeWhenSafe(context, Object.assign(thread, { isSubscribed: false })))
      return
    case "thread/backgroundTerminals/list":
      return isAsleep(thread) ? client.respond(request, { data: [], nextCursor: null }) : void forward(context, request)
    case "turn/start":
      // During a turn, the message steers that turn, and Codex drops the reply that is on its way.
      if (thread.loaded?.session.turns.isKnown() && !thread.loaded.runsLeftover) break
      return yield* Effect.andThen(Threads.take(context, thread), thread.send(request, contentOf(request)))
    case "thread/fork":
      yield* Threads.wake(context, thread, request)
      if (params.ephemeral === true) break
      return yield* Threads.begin(context, request, folderOf(request, text(thread.settings.cwd)))
    case "thread/resume": {
      const mayOpenAnew = !thread.isSubscribed && (!thread.loaded || OVERRIDES.some((name) => params[name]))
      const wasUnloaded = mayOpenAnew && (yield* Threads.tryUnload(context, thread))
      thread.isSubscribed = true
      if (!wasUnloaded) break
      return yield* Threads.open(context, thread.thread, request, folderOf(request, text(thread.settings.cwd)))
    }
  }
  yield* toLoaded(context, thread, request, letNextBegin)
})

/** Handles a message about a thread, once those before it have been passed on. */
export const handle = (context: Context, message: Message.Message, letNextBegin: () => void): Handling => {
  const { method, params } = message
  const thread = find(context, message.sessionId)
  if (method === "thread/archive" || method === "thread/delete") return end(context, thread, message)
  if (thread !== undefined) return inThread(context, thread, message, letNextBegin)
  // Nothing could resume an ephemeral thread, so it is left to Codex.
  if (message.id !== undefined && params.ephemeral !== true) {
    if (method === "thread/start") return Threads.begin(context, message, folderOf(message))
    if (method === "thread/resume" || method === "thread/fork") return openSaved(context, message)
  }
  return Effect.sync(() => void forward(context, message))
}

/** Passes on a message that need not wait for any other, and gives whether it is one. */
export const passAtOnce = (context: Context, message: Message.Message): boolean => {
  const { method, sessionId } = message
  const isUrgent =
    method === "turn/interrupt" && find(context, sessionId)?.loaded?.session.turns.running() !== undefined
  if (!isUrgent && (sessionId !== undefined || method === "thread/start")) return false
  if (method === "initialize") void forward(context, extended(context, message))
  else void forward(context, method === "process/spawn" || method === "command/exec" ? disowned(message) : message)
  return true
}
