/** Between Codex's items and ACP's vocabulary. All of it is pure. */
import * as Effect from "effect/Effect"
import { AdapterError, type Outcome } from "@torpor/core/adapter/Adapter"
import type { Content, Update } from "@torpor/core/model/Event"
import type { Env } from "@torpor/core/model/Thread"
import * as Secrets from "../../agents/Secrets.ts"
import type * as Wire from "./Wire.ts"

const text = (text: string) => ({ type: "text", text })

/** One block of a user's message, as Codex takes it. */
export const input = (block: Content): Effect.Effect<object, AdapterError> => {
  const { type, mimeType, data, uri } = block
  if (type === "text" && typeof block.text === "string") return Effect.succeed(text(block.text))
  if (type === "resource_link" && typeof uri === "string") return Effect.succeed(text(uri))
  if (type === "image" && typeof mimeType === "string" && typeof data === "string") {
    return Effect.succeed({ type, url: `data:${mimeType};base64,${data}` })
  }
  const message = `Codex takes text, links, and images with mimeType and data; it cannot take this "${type}" block`
  return Effect.fail(new AdapterError({ kind: "invalid", message }))
}

export const outcome = ({ status, error }: Wire.Turn, env: Env): Outcome => {
  if (status === "completed") return { state: "completed", stopReason: "end_turn" }
  if (status === "interrupted") return { state: "cancelled" }
  return { state: "failed", detail: Secrets.without(error?.message ?? status, env) }
}

export const paths = (changes: ReadonlyArray<Wire.Change> = []): ReadonlyArray<string> =>
  changes.flatMap(({ path, kind }) => (kind.move_path ? [path, kind.move_path] : [path]))

/** Items that are words, or marks in the conversation. Every other type is shown as a tool call. */
const spoken = new Set(["userMessage", "hookPrompt", "agentMessage", "plan", "reasoning"])

const toolCall = (item: Wire.Item) => {
  switch (item.type) {
    case "commandExecution":
      return { kind: "execute", title: item.command, rawInput: { command: item.command, cwd: item.cwd } }
    case "fileChange": {
      const files = paths(item.changes)
      const locations = files.map((path) => ({ path }))
      return { kind: "edit", title: `Edit ${files.join(", ")}`, locations, rawInput: { changes: item.changes } }
    }
    case "mcpToolCall":
      return { kind: "other", title: `${item.server}.${item.tool}`, rawInput: item.arguments }
    case "webSearch":
      return { kind: "fetch", title: item.query || "Search the web" }
    case "subAgentActivity":
      return { kind: "other", title: `Subagent ${item.agentPath}: ${String(item.kind)}` }
    case "imageView":
      return { kind: "read", title: `View ${item.path}` }
    default:
      return { kind: "other", title: item.tool ?? item.type, rawInput: item.arguments ?? item.prompt }
  }
}

const toolResult = ({ status, aggregatedOutput, result, error }: Wire.Item) => ({
  status: status === "failed" || status === "declined" ? "failed" : "completed",
  ...(aggregatedOutput ? { content: [{ type: "content", content: text(aggregatedOutput) }] } : {}),
  ...((result ?? error) ? { rawOutput: result ?? error } : {}),
})

const chunk = (sessionUpdate: string, messageId: string, words: string): Update => ({
  sessionUpdate,
  messageId,
  content: text(words),
})

/** Makes the translator of one connection. It remembers which reply came in pieces, so that none is said twice. */
export const make = (): ((notification: Wire.Notification) => Update | undefined) => {
  const streamed = new Set<string>()
  return ({ method, params }) => {
    switch (method) {
      case "item/agentMessage/delta":
        streamed.add(params.itemId)
        return chunk("agent_message_chunk", params.itemId, params.delta)
      case "item/reasoning/summaryTextDelta":
      case "item/reasoning/textDelta":
        return chunk("agent_thought_chunk", params.itemId, params.delta)
      case "item/started": {
        const { item } = params
        if (spoken.has(item.type)) return undefined
        return { sessionUpdate: "tool_call", toolCallId: item.id, status: "in_progress", ...toolCall(item) }
      }
      case "item/completed": {
        const { item } = params
        if (!spoken.has(item.type))
          return { sessionUpdate: "tool_call_update", toolCallId: item.id, ...toolResult(item) }
        return streamed.delete(item.id) || !item.text ? undefined : chunk("agent_message_chunk", item.id, item.text)
      }
      case "turn/plan/updated": {
        const entries = params.plan.map(({ step, status }) => ({
          content: step,
          priority: "medium",
          status: status === "inProgress" ? "in_progress" : status,
        }))
        return { sessionUpdate: "plan", entries }
      }
      case "thread/tokenUsage/updated": {
        const { last, modelContextWindow } = params.tokenUsage
        return { sessionUpdate: "usage_update", used: last.totalTokens, size: modelContextWindow }
      }
      default:
        return undefined
    }
  }
}
