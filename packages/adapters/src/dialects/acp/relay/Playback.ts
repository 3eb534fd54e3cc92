/** Sends stored updates to the editor as a replay, in its version of ACP. */
import * as Equal from "effect/Equal"
import { subagentOf } from "../Updates.ts"
import { fields, textOf } from "../Wire.ts"
import type { Update } from "@torpor/core/model/Event"
import type { Downstream } from "@torpor/core/relay/Downstream"
import { sendUpdate } from "./EditorSession.ts"

export interface Playback {
  readonly send: (sessionId: string, update: Update) => void
  readonly end: () => void
}

const LONGEST_CHUNK = 64 * 1024

const withText = (update: Update, text: string): Update => ({ ...update, content: { ...fields(update.content), text } })

/** Whether a chunk is more text of the same message. */
const continues = (held: Update, next: Update): boolean =>
  held.sessionUpdate.startsWith("agent_") &&
  fields(held.content).type === "text" &&
  textOf(held).length < LONGEST_CHUNK &&
  Equal.equals(withText(held, ""), withText(next, ""))

/** Each message leaves in few chunks, however many it came in. */
export const version1 = (editor: Downstream): Playback => {
  let held: { readonly sessionId: string; readonly update: Update } | undefined
  const flush = () => held && sendUpdate(editor, held.sessionId, held.update)
  return {
    send: (sessionId, update) => {
      if (held?.sessionId === sessionId && continues(held.update, update)) {
        held = { sessionId, update: withText(held.update, textOf(held.update) + textOf(update)) }
      } else {
        flush()
        held = { sessionId, update }
      }
    },
    end: flush,
  }
}

/** What grows by chunks: the kind of its chunks, the kind that replaces it, its id, and the field that grows. */
const GROWING = [
  ["user_message_chunk", "user_message", "messageId", "content"],
  ["agent_message_chunk", "agent_message", "messageId", "content"],
  ["agent_thought_chunk", "agent_thought", "messageId", "content"],
  ["session_message_chunk", "session_message", "messageId", "content"],
  ["tool_call_content_chunk", "tool_call_update", "toolCallId", "content"],
  ["terminal_output_chunk", "terminal_update", "terminalId", "output"],
  ["compaction_summary_chunk", "compaction_update", "compactionId", "summary"],
] as const

/** An editor may still hold what is replayed, so all that grows is emptied first. A state counts only after the replay. */
export const version2 = (editor: Downstream, root: string): Playback => {
  const out = version1(editor)
  const emptied = new Set<string>()
  const parents = new Map<string, string>()
  const states = new Map<string, Update>()

  const send: Playback["send"] = (sessionId, stored) => {
    const update = stored.sessionUpdate === "tool_call" ? { ...stored, sessionUpdate: "tool_call_update" } : stored
    const kind = update.sessionUpdate
    const subagent = subagentOf(update)
    if (subagent !== undefined) parents.set(subagent, sessionId)
    if (kind === "state_update") return void states.set(sessionId, update)
    if (kind === "replay_complete") return

    const [chunk, whole, id, field] = GROWING.find(([chunk, whole]) => kind === chunk || kind === whole) ?? []
    if (whole !== undefined && id !== undefined && field !== undefined) {
      // This is Torpor's own record of a prompt that joined a turn. The agent's echo of it has the id.
      if (update[id] === undefined) return
      const key = JSON.stringify([sessionId, whole, update[id]])
      if (kind === chunk && !emptied.has(key))
        out.send(sessionId, { sessionUpdate: whole, [id]: update[id], [field]: null })
      if (kind === chunk || field in update) emptied.add(key)
    }
    out.send(sessionId, update)
  }

  const end = () => {
    for (const sessionId of [root, ...parents.keys()].toReversed())
      out.send(sessionId, { sessionUpdate: "replay_complete" })
    for (const [sessionId, parent] of parents) {
      const { sessionUpdate, ...state } = states.get(sessionId) ?? { sessionUpdate: "state_update" }
      // With no agent, nothing runs.
      const idle = { ...(state.state === "idle" && state), state: "idle", background: [] }
      out.send(parent, { sessionUpdate: "subagent_update", sessionId, state: idle })
      out.send(sessionId, { sessionUpdate, ...idle })
    }
    out.end()
  }
  return { send, end }
}
