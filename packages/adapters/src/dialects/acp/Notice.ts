/** The host's notice to the model travels in the user's message, and agents echo and replay it as the user's words. */
import type { Content, Update } from "@torpor/core/model/Event"
import { isNotice } from "@torpor/core/thread/Reminder"
import { type Fields, fields, list, text } from "./Wire.ts"

/** Some agents join the blocks of a message into one, with or without a space. */
const NOTICE = /^[^]*?<\/system-reminder>\s?/

const usersPart = (block: Fields): ReadonlyArray<Fields> => {
  if (!isNotice(block)) return [block]
  const rest = text(block.text)?.replace(NOTICE, "")
  return rest ? [{ ...block, text: rest }] : []
}

/** The message with its notice in the user's first block. A resume then gives the model the same bytes as the first time. */
export const joined = (content: ReadonlyArray<Content>): ReadonlyArray<Content> => {
  const [notice, first, ...rest] = content
  if (notice === undefined || !isNotice(notice) || first?.type !== "text") return content
  return [{ ...first, text: `${text(notice.text)} ${text(first.text)}` }, ...rest]
}

/** The update as a person is to see it: the same object if it holds no notice, and nothing if it holds no more. */
export const removedFrom = (update: Update): Update | undefined => {
  if (!update.sessionUpdate.startsWith("user_message")) return update
  const isWhole = Array.isArray(update.content)
  const blocks = isWhole ? list(update.content) : [fields(update.content)]
  if (!blocks.some(isNotice)) return update
  const rest = blocks.flatMap(usersPart)
  if (isWhole) return { ...update, content: rest }
  return rest.length === 0 ? undefined : { ...update, content: rest[0] }
}
