/** An agent streams a message as many small updates. These functions join them, and take the text apart again. */
import * as Predicate from "effect/Predicate"
import { type Fields, fields } from "../wire/Fields.ts"
import type { Update } from "./Event.ts"

/** An adapter may wrap a subagent's update in one of its own. */
const isUpdate = (value: unknown): value is Update => Predicate.hasProperty(value, "sessionUpdate")

/** The text of a chunk of the agent's reply or thoughts, and `undefined` for any other update. */
export const textOf = ({ sessionUpdate, content, update, _meta }: Update): string | undefined => {
  if (isUpdate(update)) return textOf(update)
  if (sessionUpdate !== "agent_message_chunk" && sessionUpdate !== "agent_thought_chunk") return undefined
  if (!Predicate.isObject(content) || content.type !== "text" || typeof content.text !== "string") return undefined
  // An empty chunk with `_meta` is a report, such as Qwen Code's count of tokens. Each of those counts.
  return content.text === "" && _meta !== undefined ? undefined : content.text
}

/** The same chunk with another text. */
export const withText = (chunk: Update, text: string): Update =>
  isUpdate(chunk.update)
    ? { ...chunk, update: withText(chunk.update, text) }
    : { ...chunk, content: { ...fields(chunk.content), text } }

const isSameBut = (ignored: string, a: Fields, b: Fields): boolean => {
  const isSame = (key: string) =>
    key === ignored || a[key] === b[key] || JSON.stringify(a[key]) === JSON.stringify(b[key])
  return Object.keys(a).every(isSame) && Object.keys(b).every(isSame)
}

const isSameMessage = (first: Update, second: Update): boolean => {
  if (isUpdate(first.update) && isUpdate(second.update)) {
    return isSameBut("update", first, second) && isSameMessage(first.update, second.update)
  }
  return isSameBut("content", first, second) && isSameBut("text", fields(first.content), fields(second.content))
}

/** Two consecutive chunks as one, if they differ in nothing but their text. */
export const join = (first: Update, second: Update): Update | undefined => {
  const [start, end] = [textOf(first), textOf(second)]
  if (start === undefined || end === undefined) return undefined
  return isSameMessage(first, second) ? withText(first, start + end) : undefined
}
