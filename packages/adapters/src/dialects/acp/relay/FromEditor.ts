/** What becomes of each message of the editor's, once its agent is known. */
import { isAbsolute } from "node:path"
import * as Effect from "effect/Effect"
import type { Content } from "@torpor/core/model/Event"
import type { Settings } from "@torpor/core/model/Thread"
import { invalid } from "@torpor/core/model/TorporError"
import * as Message from "@torpor/core/relay/Message"
import type { Handling } from "@torpor/core/relay/Relay"
import * as Takeover from "@torpor/core/relay/Takeover"
import * as Controls from "../Controls.ts"
import { text } from "../Wire.ts"
import * as Commands from "./Commands.ts"
import { relayPrompt } from "./Connection.ts"
import type { Context } from "./Context.ts"
import { announce, type EditorSession, find } from "./EditorSession.ts"
import * as Forward from "./Forward.ts"
import { load } from "./Load.ts"
import * as Route from "./Route.ts"
import * as Threads from "./Threads.ts"

const prompt = (
  context: Context,
  editorSession: EditorSession,
  request: Message.Message,
  content: ReadonlyArray<Content>,
): Handling => {
  const { editor, agent } = context
  const { loaded } = editorSession
  // The agent decides what a prompt during a turn means: it may queue it, or steer by it.
  if (loaded?.session.isRunning()) return loaded.session.submit({ id: null, content }, relayPrompt(loaded, request))
  const send = Effect.andThen(Threads.take(context, editorSession), editorSession.send(request, content))
  return Effect.catchIf(
    send,
    ({ reason }) => reason._tag === "Cancelled" && agent.greeting.version === 1,
    () => Effect.sync(() => editor.respond(request, { stopReason: "cancelled" })),
  )
}

/** Records a setting for the next wake, and answers as the agent would. */
const record = (
  { host, editor }: Context,
  editorSession: EditorSession,
  request: Message.Message,
  settings: Settings,
) =>
  Effect.map(host.set({ thread: editorSession.thread, settings }), () => {
    const before = editorSession.controls
    editorSession.controls = Controls.showing(before, settings)
    const answer = Controls.answer(editorSession.controls, request)
    const known =
      "configOptions" in answer ? { ...before, ...answer } : { ...before, modes: editorSession.controls.modes }
    announce(editor, editorSession, known, editorSession.controls)
    editor.respond(request, answer)
  })

/** The next message of the session waits for all of this. */
const end = Effect.fnUntraced(function* (context: Context, editorSession: EditorSession, message: Message.Message) {
  const { editor, agent } = context
  const deletes = message.method === "session/delete"
  const letGo = Threads.forget(context, editorSession)
  const letNextBegin = () => {}

  if (editorSession.loaded === undefined) {
    if (deletes) {
      yield* editorSession.take
      const asSaved = yield* Threads.asSaved(context, editorSession, message)
      if (!(yield* Forward.toAgent(context, { message: asSaved, letNextBegin }))) return
      yield* Threads.markDeleted(context, editorSession)
    }
    yield* letGo
    return editor.respond(message, {})
  }
  const ask = Effect.flatMap(Threads.wake(context, editorSession, message), (loaded) => {
    loaded.session.beginClose()
    return Forward.toSession(loaded, { message, letNextBegin }, { changesIt: true })
  })
  if (!(yield* Effect.scoped(ask))) return
  if (deletes) yield* Threads.markDeleted(context, editorSession)
  // In a shared process, the thread counts as loaded until its group goes.
  if (agent.profile.separate) yield* Threads.unloadClosed(context, editorSession)
  if (editorSession.loaded === undefined) yield* letGo
  else editorSession.whenUnloaded = letGo
})

/** A change of settings to an unloaded thread is only recorded. */
const wakeFor = Effect.fnUntraced(function* (context: Context, editorSession: EditorSession, queued: Forward.Queued) {
  const { message } = queued
  yield* Threads.take(context, editorSession)
  yield* Threads.unloadIfBehind(context, editorSession)
  const settings = editorSession.loaded === undefined ? Controls.asked(editorSession.controls, message) : undefined
  if (settings !== undefined) return yield* record(context, editorSession, message, settings)

  const loaded = yield* Threads.wake(context, editorSession, message)
  if (message.method === "session/fork") yield* Threads.begin(context, Message.about(message, loaded.session.id()))
  else yield* Forward.toSession(loaded, queued, { changesIt: true })
})

const inSession = (context: Context, editorSession: EditorSession, queued: Forward.Queued): Handling<unknown> => {
  const { message } = queued
  const loaded =
    editorSession.loaded?.session.id() !== undefined && editorSession.loaded.run.isOpen()
      ? editorSession.loaded
      : undefined
  const route = Route.of(message, loaded !== undefined, context.agent.greeting)
  switch (route._tag) {
    case "Drop":
      return Effect.void
    case "Hold":
      return Effect.sync(() => editorSession.hold(message))
    case "Answer":
      return Effect.sync(() => context.editor.respond(message, route.result))
    case "Forward":
      if (loaded !== undefined) return Forward.toSession(loaded, queued, { changesIt: false })
      return Effect.flatMap(Threads.asSaved(context, editorSession, message), (message) =>
        Forward.toAgent(context, { ...queued, message }),
      )
    case "Prompt":
      return prompt(context, editorSession, message, route.content)
    case "End":
      return end(context, editorSession, message)
    case "Wake":
      return wakeFor(context, editorSession, queued)
  }
}

const editorSessionOf = ({ editorSessions }: Context, { sessionId }: Message.Message) =>
  sessionId === undefined ? undefined : find(editorSessions, ({ editorId }) => editorId === sessionId)

/** Handles a message whose turn it is. */
export const handle: (context: Context, queued: Forward.Queued) => Handling = Effect.fnUntraced(
  function* (context, queued) {
    const { message } = queued
    const { id, method, params, sessionId } = message
    const editorSession = editorSessionOf(context, message)
    const opens = id !== undefined && /^session\/(new|load|resume|fork)$/.test(method)
    if (opens && !isAbsolute(text(params.cwd) ?? ""))
      return yield* invalid(`${method} needs \`cwd\`, an absolute path.`)

    if (opens && sessionId !== undefined && method !== "session/fork") {
      const known = yield* Threads.toOpen(context, sessionId, editorSession)
      // The editor may still have the session under a thread that has been removed since.
      if (editorSession && editorSession.thread !== known?.id) context.editorSessions.delete(editorSession.thread)
      yield* known === undefined ? Threads.begin(context, message) : load(context, known, message)
      const opened = editorSessionOf(context, message)
      return opened && Commands.repeatSoon(context, opened)
    }
    if (editorSession !== undefined) return yield* Effect.asVoid(inSession(context, editorSession, queued))
    if (opens) return yield* Threads.begin(context, message)

    // With no agent running, there is nothing that these could be about.
    const isAboutProcess = id === undefined && (sessionId !== undefined || method === "mcp/message")
    if (isAboutProcess && context.relay.current() === undefined) return
    const toDelete = method === "session/delete" ? yield* Threads.recorded(context, sessionId ?? "") : undefined
    // Another window may have it loaded, and its history must not be deleted under that agent.
    if (toDelete !== undefined) yield* Takeover.take(context.host, toDelete.id)
    const granted = yield* Forward.toAgent(context, queued)
    if (granted && toDelete !== undefined) yield* context.host.remove({ thread: toDelete.id })
  },
)

/** Sessions that are being made have no id yet, and do not wait for one another. */
const queueOf = (message: Message.Message): unknown =>
  message.sessionId ?? (message.method === "session/new" ? message : undefined)

/** Takes a message as it is read. Only a cancel may overtake the messages before it. */
export const receive = (context: Context, message: Message.Message): void => {
  const { relay, editor } = context
  if (message.method === "$/cancel_request") {
    const forward = () => relay.current()?.forward(message)
    const subject = editor.waiting(message.params.requestId)
    // If the request has not reached the agent yet, its cancelling follows it.
    if (subject === undefined || relay.current()?.isUnanswered(subject.id)) return forward()
    return relay.queue.add(queueOf(subject), () => Effect.sync(forward))
  }
  const editorSession = message.method === "session/cancel" ? editorSessionOf(context, message) : undefined
  if (editorSession?.loaded?.session.isRunning()) {
    editorSession.loaded.run.forward(Message.about(message, editorSession.loaded.session.id()))
    // It also follows a prompt that waits for this turn, which the editor means to end too.
    if (editorSession.prompt() === undefined) return
  }
  relay.enqueue(queueOf(message), message, (letNextBegin) => handle(context, { message, letNextBegin }))
}
