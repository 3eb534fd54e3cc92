/** What a thread stores of its session's updates. Its history is written in the terms of version 1. */
import type { Update } from "@torpor/core/model/Event"
import { isUpdate, list, text } from "./Wire.ts"

const ASIDE = "_torpor/aside"

/** An update that only an editor's replay needs. With `sessionId`, it is one of that subagent's. */
export const aside = (update: Update, sessionId?: string): Update => ({ sessionUpdate: ASIDE, sessionId, update })

/** A stored update as the agent sent it. */
export const unwrapped = (stored: Update): { readonly update: Update; readonly sessionId?: string | undefined } =>
  stored.sessionUpdate === ASIDE && isUpdate(stored.update)
    ? { update: stored.update, sessionId: text(stored.sessionId) }
    : { update: stored }

export const isAside = ({ sessionUpdate }: Update): boolean => sessionUpdate === ASIDE

/** The session of the subagent that an update announces, in ACP's words or in those of JetBrains Air. */
export const subagentOf = ({ sessionUpdate, sessionId, subagentSessionId }: Update): string | undefined =>
  text(sessionUpdate === "subagent_update" ? sessionId : sessionUpdate === "subagent_spawned" && subagentSessionId)

/** Gives a function that translates one session's updates. Its `isLive` is false for an update from a replay. */
export const fromVersion2 = (): ((update: Update, isLive: boolean) => ReadonlyArray<Update>) => {
  /** Version 2 sends the first word of a message or a tool call, and each correction, in the same form. */
  const seen = new Set<string>()
  const isFirst = (kind: string, id: unknown) => seen.size < seen.add(`${kind} ${text(id)}`).size

  return (update, isLive) => {
    const { sessionUpdate } = update
    if (sessionUpdate === "state_update" || sessionUpdate === "replay_complete") return []
    // The thread has recorded the user's message. The agent's echo adds the id.
    if (sessionUpdate === "cursor_update" || (isLive && sessionUpdate.startsWith("user_message")))
      return [aside(update)]
    if (sessionUpdate === "tool_call_update" && isFirst(sessionUpdate, update.toolCallId)) {
      return [{ ...update, sessionUpdate: "tool_call" }]
    }
    if (
      /^(user_message|agent_message|agent_thought)$/.test(sessionUpdate) &&
      isFirst(`${sessionUpdate}_chunk`, update.messageId)
    ) {
      return list(update.content).map((content) => ({ ...update, sessionUpdate: `${sessionUpdate}_chunk`, content }))
    }
    if (sessionUpdate.endsWith("_chunk")) isFirst(sessionUpdate, update.messageId)
    return [update]
  }
}
