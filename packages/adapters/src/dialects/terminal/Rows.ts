/** What the rows that Claude Code adds to a transcript mean to a tab. */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Fields, fields, text } from "@torpor/core/wire/Fields"
import * as Messages from "../../agents/claude/Messages.ts"
import * as Growing from "../../files/Growing.ts"
import { linesFromEnd } from "../../files/Tail.ts"

export type Row =
  /** What the user sent, as they typed it. */
  | { readonly _tag: "Prompt"; readonly uuid: string; readonly text: string }
  /** A reply, or the result of a tool. */
  | { readonly _tag: "Message"; readonly message: Messages.Message; readonly isError: boolean }
  | { readonly _tag: "Effort"; readonly effort: string }
  | { readonly _tag: "Mode"; readonly mode: string }
  /** The added folders that the model was told of. */
  | { readonly _tag: "Folders"; readonly folders: unknown }
  | { readonly _tag: "Interrupted" | "TurnEnded" | "Compacted" | "AllowedByHook" }

const parse = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Unknown))
const rowOf = (line: string): Fields => fields(Option.getOrUndefined(parse(line)))
const isMessage = Schema.is(Messages.Message)

const tagged = (words: string, tag: string) => new RegExp(`<${tag}>(.*?)</${tag}>`, "s").exec(words)?.[1]

/** Claude Code also writes commands, their output and its own notices in the user's name. */
const fromUser = (uuid: string, words: string): Row | undefined => {
  const prompt = (text: string): Row => ({ _tag: "Prompt", uuid, text })
  if (words.startsWith("<command-"))
    return prompt(`${tagged(words, "command-name")} ${tagged(words, "command-args") ?? ""}`.trim())
  if (words.startsWith("<bash-input>")) return prompt(`!${tagged(words, "bash-input")}`)
  if (words.startsWith("[Request interrupted")) return { _tag: "Interrupted" }
  const effort = /^<local-command-stdout>Set (?:effort level to|model to .* with) `?(low|medium|high|xhigh|max)\b/.exec(
    words,
  )?.[1]
  if (effort !== undefined) return { _tag: "Effort", effort }
  return /^<(local-command-|bash-std|task-notification)/.test(words) ? undefined : prompt(words)
}

const systemRows = new Map<unknown, Row>([
  ["turn_duration", { _tag: "TurnEnded" }],
  ["compact_boundary", { _tag: "Compacted" }],
])

const fromAttachment = ({ type, snapshot, decision, hookEvent }: Fields): Row | undefined => {
  if (type === "environment") return { _tag: "Folders", folders: fields(snapshot).additionalWorkingDirectories }
  const isAllowedByHook =
    type === "hook_permission_decision" && hookEvent === "PermissionRequest" && decision === "allow"
  return isAllowedByHook ? { _tag: "AllowedByHook" } : undefined
}

export const read = (line: string): Row | undefined => {
  const row = rowOf(line)
  const { type, subtype, attachment, permissionMode, isSidechain, isMeta, isCompactSummary, isApiErrorMessage } = row
  if (isSidechain) return undefined
  if (type === "system") return systemRows.get(subtype)
  if (type === "attachment") return fromAttachment(fields(attachment))
  if (type === "permission-mode")
    return typeof permissionMode === "string" ? { _tag: "Mode", mode: permissionMode } : undefined
  if (!isMessage(row) || isMeta || isCompactSummary) return undefined

  const blocks = Messages.blocksOf(row.message.content)
  if (type === "assistant" || blocks.some((block) => block.type === "tool_result"))
    return { _tag: "Message", message: row, isError: isApiErrorMessage === true }
  return fromUser(row.uuid ?? "", blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n"))
}

/** Where the rows begin that were written from that time on. */
const offsetSince = Option.liftThrowable((file: string, since: number) => {
  let begin: number | undefined
  for (const { line, offset } of linesFromEnd(file)) {
    const time = line.includes('"timestamp"') ? text(rowOf(line.toString()).timestamp) : undefined
    if (time !== undefined && Date.parse(time) < since) break
    if (time !== undefined || begin === undefined) begin = offset
  }
  return begin
})

/** Each call gives the next of the rows that were written since that time, in epoch milliseconds. */
export const follow = (file: string, since: number): (() => ReadonlyArray<Row>) => {
  const lines = Growing.reader(file, Option.getOrUndefined(offsetSince(file, since)))
  return () => lines().flatMap((line) => read(line) ?? [])
}
