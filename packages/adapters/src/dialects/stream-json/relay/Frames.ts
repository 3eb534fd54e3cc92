/** The client's frames as the relay's messages, and the frames that Torpor writes in Claude Code's name. */
import { randomUUID } from "node:crypto"
import type { Content } from "@torpor/core/model/Event"
import type { Message } from "@torpor/core/relay/Message"
import { isNotice } from "@torpor/core/thread/Reminder"
import { type Fields, fields, list, text } from "@torpor/core/wire/Fields"
import * as Messages from "../../../agents/claude/Messages.ts"
import { contentOf } from "../../../agents/claude/Updates.ts"

/** The method of a control request is its subtype. That of any other frame is its type. */
export const toMessage = (frame: Fields, line: string): Message => {
  const isRequest = frame.type === "control_request"
  const params = isRequest ? fields(frame.request) : {}
  const id = isRequest ? text(frame.request_id) : undefined
  return { id, method: String(params.subtype ?? frame.type), params, sessionParam: "session_id", frame, line }
}

export const withRequest = (message: Message, request: Fields): Message => {
  const frame = { ...message.frame, request }
  return toMessage(frame, JSON.stringify(frame))
}

/** A user's message, for the thread's history. */
export const contentIn = ({ frame }: Message): ReadonlyArray<Content> => {
  const content = Messages.blocksOf(fields(frame.message).content).flatMap(contentOf)
  return content.some((block) => block.type !== "text" || block.text.trim() !== "")
    ? content
    : [{ type: "text", text: "(no text)" }]
}

const withContent = (frame: Fields, content: unknown) =>
  JSON.stringify({ ...frame, message: { ...fields(frame.message), content } })

/** The line of a user's message, led by the host's notice to the model if `first` is one. */
export const withNotice = ({ frame, line }: Message, first: Content | undefined): string => {
  if (first === undefined || !isNotice(first)) return line
  const { content } = fields(frame.message)
  return withContent(frame, [first, ...(Array.isArray(content) ? content : Messages.blocksOf(content))])
}

/** The line of a message that Claude Code echoes. If a notice leads it, it is given the content that the client had `sent`. */
export const withoutNotice = (frame: Fields, line: string, sent: Message | undefined): string => {
  const [first = {}] = list(fields(frame.message).content)
  return sent !== undefined && isNotice(first) ? withContent(frame, fields(sent.frame.message).content) : line
}

const response = ({ id }: Message, body: Fields) =>
  JSON.stringify({ type: "control_response", response: { ...body, request_id: id } })

export const success = (request: Message, answer: Fields): string =>
  response(request, { subtype: "success", response: answer })

export const refusal = (request: Message, why: string): string =>
  response(request, { subtype: "error", error: `Torpor: ${why}` })

/** The result of a user's message that never reached Claude Code. */
export const failedResult = ({ frame }: Message, why: string, sessionId: string): Fields => ({
  type: "result",
  subtype: "error_during_execution",
  is_error: true,
  errors: [`Torpor: ${why}`],
  duration_ms: 0,
  duration_api_ms: 0,
  num_turns: 0,
  stop_reason: null,
  total_cost_usd: 0,
  usage: { input_tokens: 0, output_tokens: 0, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 },
  modelUsage: {},
  permission_denials: [],
  uuid: randomUUID(),
  session_id: sessionId,
  user_message_uuid: frame.uuid,
})
