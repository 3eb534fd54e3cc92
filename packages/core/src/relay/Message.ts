/** A request or a notification on its way through the proxy. It is passed on as the text that it came in. */
import * as Predicate from "effect/Predicate"
import * as Notice from "@torpor/adapters/dialects/acp/Notice"
import { type Fields, fields, isUpdate, text } from "@torpor/adapters/dialects/acp/Wire"
import type { Id } from "../wire/JsonRpc.ts"

export interface Message {
  /** Absent in a notification. */
  readonly id?: Id
  readonly method: string
  readonly params: Fields
  readonly sessionId: string | undefined
  readonly frame: Fields
  readonly line: string
}

export const idOf = ({ id }: Fields): Id | undefined =>
  Predicate.isString(id) || Predicate.isNumber(id) ? id : undefined

/** Anything but a request or a notification is taken for a response. */
export const from = (frame: Fields, line: string): Message | undefined => {
  const method = text(frame.method)
  const params = fields(frame.params)
  return method === undefined
    ? undefined
    : { id: idOf(frame), method, params, sessionId: text(params.sessionId), frame, line }
}

export const withParams = (message: Message, params: Fields): Message => {
  const frame = { ...message.frame, params }
  return { ...message, params, sessionId: text(params.sessionId), frame, line: JSON.stringify(frame) }
}

/** The same message, about the session that its reader knows by this id. */
export const about = (message: Message, sessionId: string | undefined): Message =>
  sessionId === undefined || sessionId === message.sessionId
    ? message
    : withParams(message, { ...message.params, sessionId })

/** A message of the agent's without the host's notice to the model, or nothing if that was all of it. */
export const withoutNotice = (message: Message): Message | undefined => {
  const { params } = message
  if (!isUpdate(params.update)) return message
  const update = Notice.removedFrom(params.update)
  return update === params.update ? message : update && withParams(message, { ...params, update })
}

/** A handler of lines that takes the frames of a batch one by one. */
export const unbatched =
  (handle: (frame: Fields, line: string) => void) =>
  (frame: unknown, line: string): void => {
    if (!Array.isArray(frame)) return handle(fields(frame), line)
    for (const part of frame) handle(fields(part), JSON.stringify(part))
  }
