/** Shows an editor a thread from the store, in place of the agent. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Stream from "effect/Stream"
import * as Checkpoint from "../Checkpoint.ts"
import type { Controls } from "../Controls.ts"
import { replaysAll } from "../Opening.ts"
import { unwrapped } from "../Updates.ts"
import { isToolCall } from "../Wire.ts"
import { FRESH_START } from "@torpor/core/host/Recovery"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Content, Event, Update } from "@torpor/core/model/Event"
import { endsTool } from "@torpor/core/model/Event"
import type { Thread, ThreadId } from "@torpor/core/model/Thread"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as Commands from "./Commands.ts"
import type { Context } from "./Context.ts"
import type { Message } from "@torpor/core/relay/Message"
import * as Playback from "./Playback.ts"
import { sendUpdate } from "./EditorSession.ts"

/** Updates that describe the session now. Only the last of each kind is sent, after the answer. */
const STATES = new Set([Commands.UPDATE, "usage_update"])

/** Updates that were true only at the time, or that the answer carries. */
const PASSING = new Set(["config_option_update", "current_mode_update", "notice", "prompt_suggestions_update"])

/** Where the states are looked for first, so that a resume need not read a long history. */
const RECENT_TURNS = 16

const isHistory = (update: Update): boolean =>
  !STATES.has(update.sessionUpdate) &&
  !PASSING.has(update.sessionUpdate) &&
  // The title may have changed since, in a place that Torpor does not read. The session list has it.
  !(update.sessionUpdate === "session_info_update" && "title" in update)

/** Sends the thread's events, as fast as the editor reads. */
const replay = Effect.fnUntraced(function* (context: Context, thread: ThreadId, sessionId: string) {
  const { host, editor, agent } = context
  const isVersion1 = agent.greeting.version === 1
  const playback = isVersion1 ? Playback.version1(editor) : Playback.version2(editor, sessionId)
  const { replayEnd } = agent.profile
  const messages = new Map<string, ReadonlyArray<Content>>()
  /** The tool calls that have not ended, with their sessions. */
  const calls = new Map<unknown, string>()

  const send = (stored: Update) => {
    const { update, sessionId: subagent } = unwrapped(stored)
    if (endsTool(update) || update.status === "cancelled") calls.delete(update.toolCallId)
    else if (isToolCall(update) && (update.status ?? update.sessionUpdate === "tool_call"))
      calls.set(update.toolCallId, subagent ?? sessionId)
    const isEnd = update.sessionUpdate === replayEnd?.update.sessionUpdate && Equal.equals(update, replayEnd.update)
    if (subagent !== undefined || (isHistory(update) && !isEnd)) playback.send(subagent ?? sessionId, update)
  }

  const show = (event: Event) => {
    // In version 2 the agent echoes each message.
    if (event.type === "message" && isVersion1) messages.set(event.turn, event.content)
    // A message that was refused, or cancelled in the queue, never reached the agent.
    else if (event.type === "turn" && event.state === "submitted") {
      for (const content of messages.get(event.turn) ?? [])
        send({ sessionUpdate: "user_message_chunk", messageId: event.turn, content })
      messages.delete(event.turn)
    } else if (event.type === "update") send(event.update)
    else if (event.type === "note" && event.text === FRESH_START) {
      const content = { type: "text", text: `\n\nTorpor: ${event.text}\n\n` }
      send({ sessionUpdate: "agent_message_chunk", messageId: `torpor-${event.seq}`, content })
    }
  }

  yield* Stream.runForEachArray(Follow.history(host, { thread }), (events) =>
    Effect.map(editor.caughtUp, () => events.forEach(show)),
  )
  // Agents report no end of a call that was cut off, and replay it as failed.
  for (const [toolCallId, session] of calls)
    playback.send(session, { sessionUpdate: "tool_call_update", toolCallId, status: "failed" })
  playback.end()
  if (replayEnd?.isWanted(agent.greeting.client)) sendUpdate(editor, sessionId, replayEnd.update)
})

const states = Effect.fnUntraced(function* ({ host }: Context, thread: ThreadId) {
  const found = new Map<string, Update>()
  const note = (event: Event) => {
    if (event.type === "update" && STATES.has(event.update.sessionUpdate))
      found.set(event.update.sessionUpdate, event.update)
  }
  for (const from of [{ thread, turns: RECENT_TURNS }, { thread }]) {
    if (found.has(Commands.UPDATE)) break
    yield* Stream.runForEachArray(Follow.history(host, from), (events) => Effect.sync(() => events.forEach(note)))
  }
  return [...found.values()]
})

/** Whether the request asks for nothing that only the agent can give, such as a replay from a cursor. */
export const canAnswer = (request: Message): boolean => replaysAll(request) || !request.params.replayFrom

export const answer: (
  context: Context,
  thread: Thread,
  request: Message,
  controls: Controls,
) => Effect.Effect<void, TorporError> = Effect.fnUntraced(function* (context, { id, checkpoint }, request, controls) {
  const { editor, agent, editorSessions } = context
  const { sessionId = "" } = request
  const current = yield* states(context, id)
  // Only an empty session is answered here when its events are not the conversation, as after a rewind and then `/clear`.
  if (replaysAll(request) && Checkpoint.from(checkpoint)?.isMirror !== false) yield* replay(context, id, sessionId)
  if (agent.greeting.version === 2)
    sendUpdate(editor, sessionId, { sessionUpdate: "state_update", state: "idle", background: [] })
  editor.respond(request, controls)
  for (const update of current) sendUpdate(editor, sessionId, update)
  const editorSession = editorSessions.get(id)
  if (editorSession) editorSession.commands = current.find(({ sessionUpdate }) => sessionUpdate === Commands.UPDATE)
})
