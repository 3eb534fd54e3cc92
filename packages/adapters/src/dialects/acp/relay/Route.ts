/** Decides, purely, what a message about an open session needs. Only what needs the live conversation wakes a thread. */
import * as Schema from "effect/Schema"
import { Content } from "@torpor/core/model/Event"
import type { Message } from "@torpor/core/relay/Message"
import { type Fields, type Greeting, isArchive } from "../Wire.ts"

export type Route =
  | { readonly _tag: "Drop" }
  /** Keep it for the next wake. */
  | { readonly _tag: "Hold" }
  | { readonly _tag: "Answer"; readonly result: Fields }
  /** Pass it to the agent, which is started if need be, and resume nothing. */
  | { readonly _tag: "Forward" }
  | { readonly _tag: "Prompt"; readonly content: ReadonlyArray<Content> }
  /** It closes or deletes the session. */
  | { readonly _tag: "End" }
  | { readonly _tag: "Wake" }

/** Requests that an agent answers from its files, or that only look. */
const NEEDS_NO_SESSION = /^(_?session\/(read|options|set_title|rename|archive|unarchive)$|qwen\/status\/)/

const isContent = Schema.is(Schema.Array(Content))

export const of = ({ id, method, params }: Message, isLoaded: boolean, { closes }: Greeting): Route => {
  if (id === undefined) return { _tag: isLoaded ? "Forward" : method === "session/cancel" ? "Drop" : "Hold" }
  if (method === "session/prompt" && isContent(params.prompt)) return { _tag: "Prompt", content: params.prompt }
  if (method === "session/close") return { _tag: closes ? "End" : "Forward" }
  if (method === "session/delete" || (isArchive(method) && isLoaded)) return { _tag: "End" }
  if (method === "session/status")
    return isLoaded ? { _tag: "Forward" } : { _tag: "Answer", result: { status: "open" } }
  return { _tag: NEEDS_NO_SESSION.test(method) ? "Forward" : "Wake" }
}
