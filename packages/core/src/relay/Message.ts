/** A JSON-RPC request or notification on its way through the relay. It is passed on as the text that it came in. */
import * as Schema from "effect/Schema"
import { Fields, fields, text } from "../wire/Fields.ts"
import { isId } from "../wire/JsonRpc.ts"

export const Message = Schema.Struct({
  /** Absent in a notification. */
  id: Schema.optional(Schema.Union([Schema.String, Schema.Number])),
  method: Schema.String,
  params: Fields,
  /** The session that it is about, and the parameter that names it. */
  sessionId: Schema.optional(Schema.String),
  sessionParam: Schema.String,
  frame: Fields,
  line: Schema.String,
})
export type Message = typeof Message.Type

export interface Handlers {
  readonly onMessage: (message: Message) => void
  readonly onResponse: (frame: Fields, line: string) => void
}

/** A handler of lines. It takes the frames of a batch one by one. */
export const reader = (
  sessionParam: string,
  { onMessage, onResponse }: Handlers,
): ((frame: unknown, line: string) => void) => {
  const read = (frame: Fields, line: string) => {
    const method = text(frame.method)
    if (method === undefined) return "id" in frame ? onResponse(frame, line) : undefined
    const params = fields(frame.params)
    const id = isId(frame.id) ? frame.id : undefined
    onMessage({ id, method, params, sessionId: text(params[sessionParam]), sessionParam, frame, line })
  }
  return (frame, line) =>
    Array.isArray(frame) ? frame.forEach((part) => read(fields(part), JSON.stringify(part))) : read(fields(frame), line)
}

export const withParams = (message: Message, params: Fields): Message => {
  const frame = { ...message.frame, params }
  return { ...message, params, sessionId: text(params[message.sessionParam]), frame, line: JSON.stringify(frame) }
}

/** The same message, about the session that its reader knows by this id. */
export const about = (message: Message, sessionId: string | undefined): Message =>
  sessionId === undefined || sessionId === message.sessionId
    ? message
    : withParams(message, { ...message.params, [message.sessionParam]: sessionId })
