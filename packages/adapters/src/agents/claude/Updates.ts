/** Translates between Claude Code's messages and ACP's content and session updates. */
import type { ContentBlock, SessionUpdate, ToolKind } from "@agentclientprotocol/sdk"
import * as Effect from "effect/Effect"
import { isObject, isString } from "effect/Predicate"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Content } from "@torpor/core/model/Event"
import type { Fields } from "@torpor/core/wire/Fields"
import * as Messages from "./Messages.ts"

const kinds: ReadonlyArray<readonly [ToolKind, ReadonlyArray<string>]> = [
  ["execute", ["Bash", "Monitor"]],
  ["read", ["Read"]],
  ["edit", ["Edit", "Write", "NotebookEdit"]],
  ["search", ["Glob", "Grep"]],
  ["fetch", ["WebFetch", "WebSearch"]],
  ["think", ["Agent", "Task"]],
  ["switch_mode", ["EnterPlanMode", "ExitPlanMode"]],
]

/** The tool and what it acts on, such as `Bash: npm test`. */
export const titleOf = (tool: string, input: Fields): string => {
  const { command, file_path, notebook_path, pattern, url, query, description } = input
  const subject = [command, file_path, notebook_path, pattern, url, query, description].find(isString)
  return subject === undefined ? tool : `${tool}: ${subject}`
}

export const contentOf = (block: Messages.Block): ReadonlyArray<ContentBlock> => {
  if (block.type === "text") return [{ type: "text", text: block.text }]
  return block.type === "image" ? [{ type: "image", mimeType: block.source.media_type, data: block.source.data }] : []
}

const toolUpdate = (block: Messages.Block): SessionUpdate | undefined => {
  if (block.type === "tool_use") {
    const { id, name, input } = block
    return {
      sessionUpdate: "tool_call",
      toolCallId: id,
      title: titleOf(name, input),
      kind: kinds.find(([, tools]) => tools.includes(name))?.[0] ?? "other",
      status: "in_progress",
      rawInput: input,
      ...(isString(input.file_path) && { locations: [{ path: input.file_path }] }),
    }
  }
  if (block.type !== "tool_result") return undefined
  return {
    sessionUpdate: "tool_call_update",
    toolCallId: block.tool_use_id,
    status: block.is_error ? "failed" : "completed",
    content: Messages.blocksOf(block.content)
      .flatMap(contentOf)
      .map((content) => ({ type: "content", content })),
  }
}

export interface Updates {
  /** Takes a `stream_event` frame. This is the path of every chunk, so it goes through no Schema. */
  readonly onStream: (frame: Fields) => void
  readonly onMessage: (frame: Messages.Message) => void
}

/** A subagent's tool calls are shown. Its words are not: they are addressed to the agent. */
export const make = (emit: (update: SessionUpdate) => void): Updates => {
  let streamed: unknown
  const say = (text: string) => emit({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } })
  const think = (text: string) => emit({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text } })
  return {
    onStream: ({ event, parent_tool_use_id }) => {
      if (parent_tool_use_id || !isObject(event)) return
      const { delta, message } = event
      if (isObject(message)) streamed = message.id
      if (!isObject(delta)) return
      if (isString(delta.text)) say(delta.text)
      else if (isString(delta.thinking)) think(delta.thinking)
    },
    onMessage: ({ type, message, parent_tool_use_id, is_api_error_message }) => {
      // A slash command's output, and a reply that was fetched without streaming, come only whole.
      const isNew = type === "assistant" && message.id !== streamed && !parent_tool_use_id && !is_api_error_message
      for (const block of Messages.blocksOf(message.content)) {
        const update = toolUpdate(block)
        if (update !== undefined) emit(update)
        else if (isNew && block.type === "text") say(block.text)
        else if (isNew && block.type === "thinking") think(block.thinking)
      }
    },
  }
}

/** A block of a user's message, as the model's API spells it. */
export const toBlock = (content: Content): Effect.Effect<Fields, AdapterError> => {
  const { type, text, mimeType, data, uri, resource } = content
  if (type === "text" && isString(text)) return Effect.succeed({ type, text })
  if (type === "image" && isString(mimeType) && isString(data)) {
    return Effect.succeed({ type, source: { type: "base64", media_type: mimeType, data } })
  }
  if (type === "resource_link" && isString(uri)) return Effect.succeed({ type: "text", text: uri })
  if (type === "resource" && isObject(resource) && isString(resource.uri) && isString(resource.text)) {
    return Effect.succeed({ type: "text", text: `${resource.uri}:\n${resource.text}` })
  }
  const message = `Claude Code takes text, images with mimeType and data, and text resources, but not this "${type}" block`
  return Effect.fail(new AdapterError({ kind: "invalid", message }))
}
