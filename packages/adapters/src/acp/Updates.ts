/** Puts the updates of version 2 into the terms of version 1, in which every thread's history is written. */
import type { Update } from "@torpor/core/thread/Event"
import { list } from "./Wire.ts"

/** `isLive` is false for an update from a replay. */
export type Translate = (update: Update, isLive: boolean) => ReadonlyArray<Update>

export const make = (): Translate => {
  /** Version 2 sends the first word of a message or a tool call, and each correction, in the same form. */
  const seen = new Set<unknown>()
  const isFirst = (id: unknown) => !seen.has(id) && Boolean(seen.add(id))

  return (update, isLive) => {
    const { sessionUpdate } = update
    if (sessionUpdate === "state_update" || sessionUpdate === "cursor_update") return []
    // The thread has recorded the user's message, which the agent echoes.
    if (isLive && sessionUpdate.startsWith("user_message")) return []
    if (sessionUpdate === "tool_call_update" && isFirst(update.toolCallId)) {
      return [{ ...update, sessionUpdate: "tool_call" }]
    }
    if (/^(user_message|agent_message|agent_thought)$/.test(sessionUpdate) && isFirst(update.messageId)) {
      return list(update.content).map((content) => ({ ...update, sessionUpdate: `${sessionUpdate}_chunk`, content }))
    }
    if (sessionUpdate.endsWith("_chunk")) seen.add(update.messageId)
    return [update]
  }
}
