/** Replays a thread's history to the editor from the store, in place of the agent. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Stream from "effect/Stream"
import { fields, textOf } from "@torpor/adapters/acp/Wire"
import { FRESH_START } from "@torpor/core/host/Recovery"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Api } from "@torpor/core/protocol/Protocol"
import type { Content, Event, Update } from "@torpor/core/thread/Event"
import type { TorporError } from "@torpor/core/TorporError"
import type { Editor } from "./Editor.ts"

/** Updates that describe the session now. Only the last of each kind is sent, after the history. */
const STATES = new Set(["available_commands_update", "usage_update"])

/** Updates that were true only at the time, or that the answer to the load carries. */
const PASSING = new Set(["config_option_update", "current_mode_update", "notice", "prompt_suggestions_update"])

const LONGEST_CHUNK = 64 * 1024

const withText = (update: Update, text: string): Update => ({ ...update, content: { ...fields(update.content), text } })

/** Whether a chunk is more text of the same message. */
const continues = (held: Update, next: Update): boolean =>
  held.sessionUpdate.startsWith("agent_") &&
  fields(held.content).type === "text" &&
  textOf(held).length < LONGEST_CHUNK &&
  Equal.equals(withText(held, ""), withText(next, ""))

/** Sends the history as fast as the editor reads it. Returns the updates that are to follow the answer to the load. */
export const replay: (
  host: Pick<Api, "read">,
  editor: Editor,
  thread: string,
  sessionId: string,
) => Effect.Effect<ReadonlyArray<Update>, TorporError> = Effect.fnUntraced(function* (host, editor, thread, sessionId) {
  const messages = new Map<string, ReadonlyArray<Content>>()
  const states = new Map<string, Update>()
  let held: Update | undefined

  const send = (update: Update | undefined) => {
    if (held !== undefined && update !== undefined && continues(held, update)) {
      held = withText(held, textOf(held) + textOf(update))
      return
    }
    if (held !== undefined) editor.update(sessionId, held)
    held = update
  }

  const show = (event: Event) => {
    if (event.type === "message") messages.set(event.turn, event.content)
    // A message that was refused, or cancelled in the queue, never reached the agent.
    else if (event.type === "turn" && event.state === "submitted") {
      for (const content of messages.get(event.turn) ?? []) send({ sessionUpdate: "user_message_chunk", content })
      messages.delete(event.turn)
    } else if (event.type === "note" && event.text === FRESH_START) {
      send({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: `\n\nTorpor: ${event.text}\n\n` } })
    } else if (event.type === "update") {
      const kind = event.update.sessionUpdate
      if (STATES.has(kind)) states.set(kind, event.update)
      // The title may have changed since, in a place that Torpor does not read. The session list has it.
      else if (!PASSING.has(kind) && !(kind === "session_info_update" && "title" in event.update)) send(event.update)
    }
  }

  yield* Stream.runForEachArray(Follow.history(host, { thread }), (events) =>
    Effect.map(editor.caughtUp, () => events.forEach(show)),
  )
  send(undefined)
  return [...states.values()]
})
