/** What Torpor asks of the agent in the editor's `initialize`. The agent's word on it is kept from the editor. */
import * as Record from "effect/Record"
import { extraCapabilities } from "../Profiles.ts"
import { type Fields, fields } from "../Wire.ts"
import * as Message from "@torpor/core/relay/Message"

export const addedTo = (request: Message.Message): Message.Message =>
  Message.withParams(request, { ...request.params, _meta: { ...extraCapabilities, ...fields(request.params._meta) } })

export const removedFrom = (answer: Fields, request: Message.Message): Fields => {
  const isOurs = (key: string) => key in extraCapabilities && !(key in fields(request.params._meta))
  if (!Object.keys(fields(answer._meta)).some(isOurs)) return answer
  const _meta = Record.filter(fields(answer._meta), (_, key) => !isOurs(key))
  return Record.isEmptyRecord(_meta) ? Record.remove(answer, "_meta") : { ...answer, _meta }
}
