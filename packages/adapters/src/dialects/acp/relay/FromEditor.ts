/** What becomes of each message of the editor's, once its agent is known. */
import * as Effect from "effect/Effect"
import type { Content } from "@torpor/core/model/Event"
import type { Settings } from "@torpor/core/model/Thread"
import * as Message from "@torpor/core/relay/Message"
import type { Handling } from "@torpor/core/relay/Relay"
import * as Controls from "../Controls.ts"
import { relayPrompt } from "./Connection.ts"
import type { Context } from "./Context.ts"
import { announce, type EditorSession, find } from "./EditorSession.ts"
import * as Forward from "./Forward.ts"
import { load } from "./Load.ts"
import * as Route from "./Route.ts"
import * as Threads from "./Threads.ts"

const prompt = (
  { editor, agent }: Context,
  tab: EditorSession,
  request: Message.Message,
  content: ReadonlyArray<Content>,
): Handling => {
  const { live } = tab
  // The agent decides what a prompt during a turn means: it may queue it, or steer by it.
  if (live?.session.isRunning()) return live.session.submit({ id: null, content }, relayPrompt(live, request))
  return Effect.catchIf(
    tab.send(request, content),
    ({ reason }) => reason._tag === "Cancelled" && agent.greeting.version === 1,
    () => Effect.sync(() => editor.respond(request, { stopReason: "cancelled" })),
  )
}

/** Records a setting for the next wake, and answers as the agent would. */
const record = ({ host, editor }: Context, tab: EditorSession, request: Message.Message, settings: Settings) =>
  Effect.map(host.set({ thread: tab.thread, settings }), () => {
    const before = tab.controls
    tab.controls = Controls.showing(before, settings)
    const answer = Controls.answer(tab.controls, request)
    const known = "configOptions" in answer ? { ...before, ...answer } : { ...before, modes: tab.controls.modes }
    announce(editor, tab, known, tab.controls)
    editor.respond(request, answer)
  })

/** The next message of the session waits for all of this. */
const end = Effect.fnUntraced(function* (context: Context, tab: EditorSession, message: Message.Message) {
  const { editor, agent } = context
  const deletes = message.method === "session/delete"
  const letGo = Threads.detach(context, tab)
  const letNextBegin = () => {}

  if (tab.live === undefined) {
    const asSaved = Message.about(message, tab.nativeId)
    if (deletes && !(yield* Forward.toAgent(context, { message: asSaved, letNextBegin }))) return
    if (deletes) yield* Threads.markDeleted(context, tab)
    yield* letGo
    return editor.respond(message, {})
  }
  const ask = Effect.flatMap(Threads.wake(context, tab, message), (live) => {
    live.session.beginClose()
    return Forward.toSession(live, { message, letNextBegin }, true)
  })
  if (!(yield* Effect.scoped(ask))) return
  if (deletes) yield* Threads.markDeleted(context, tab)
  // In a shared process, the thread counts as loaded until its group goes.
  if (agent.profile.separate) yield* Threads.unloadClosed(context, tab)
  if (tab.live === undefined) yield* letGo
  else tab.whenUnloaded = letGo
})

/** A change of settings to an unloaded thread is only recorded. */
const wakeFor = Effect.fnUntraced(function* (context: Context, tab: EditorSession, queued: Forward.Queued) {
  const { message } = queued
  yield* Threads.unloadIfBehind(context, tab)
  const settings = tab.live === undefined ? Controls.asked(tab.controls, message) : undefined
  if (settings !== undefined) return yield* record(context, tab, message, settings)

  const live = yield* Threads.wake(context, tab, message)
  if (message.method === "session/fork") yield* Threads.begin(context, Message.about(message, live.session.id()))
  else yield* Forward.toSession(live, queued, true)
})

const inSession = (context: Context, tab: EditorSession, queued: Forward.Queued): Handling<unknown> => {
  const { message } = queued
  const live = tab.live?.session.id() !== undefined && tab.live.run.isOpen() ? tab.live : undefined
  const route = Route.of(message, live !== undefined, context.agent.greeting)
  switch (route._tag) {
    case "Drop":
      return Effect.void
    case "Hold":
      return Effect.sync(() => tab.hold(message))
    case "Answer":
      return Effect.sync(() => context.editor.respond(message, route.result))
    case "Forward":
      if (live !== undefined) return Forward.toSession(live, queued, false)
      return Forward.toAgent(context, { ...queued, message: Message.about(message, tab.nativeId) })
    case "Prompt":
      return prompt(context, tab, message, route.content)
    case "End":
      return end(context, tab, message)
    case "Wake":
      return wakeFor(context, tab, queued)
  }
}

const tabOf = ({ tabs }: Context, { sessionId }: Message.Message) =>
  sessionId === undefined ? undefined : find(tabs, ({ editorId }) => editorId === sessionId)

/** Handles a message whose turn it is. */
export const handle: (context: Context, queued: Forward.Queued) => Handling = Effect.fnUntraced(
  function* (context, queued) {
    const { message } = queued
    const { id, method, sessionId } = message
    const tab = tabOf(context, message)
    const opens = id !== undefined && /^session\/(new|load|resume|fork)$/.test(method)

    if (opens && sessionId !== undefined && method !== "session/fork") {
      const known = yield* Threads.recorded(context, sessionId)
      return yield* known === undefined ? Threads.begin(context, message) : load(context, known, message)
    }
    if (tab !== undefined) return yield* Effect.asVoid(inSession(context, tab, queued))
    if (opens) return yield* Threads.begin(context, message)

    // With no agent running, there is nothing that these could be about.
    const isAboutProcess = id === undefined && (sessionId !== undefined || method === "mcp/message")
    if (isAboutProcess && context.relay.current() === undefined) return
    const granted = yield* Forward.toAgent(context, queued)
    const deleted =
      granted && method === "session/delete" ? yield* Threads.recorded(context, sessionId ?? "") : undefined
    if (deleted !== undefined) yield* context.host.remove({ thread: deleted.id })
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
  const tab = message.method === "session/cancel" ? tabOf(context, message) : undefined
  if (tab?.live?.session.isRunning()) {
    tab.live.run.forward(Message.about(message, tab.live.session.id()))
    // It also follows a prompt that waits for this turn, which the editor means to end too.
    if (tab.prompt() === undefined) return
  }
  relay.enqueue(queueOf(message), message, (letNextBegin) => handle(context, { message, letNextBegin }))
}
