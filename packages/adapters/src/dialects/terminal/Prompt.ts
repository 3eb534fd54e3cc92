/**
 * Reads Claude Code's screen, for what it tells in no other way. The prompt is a box between two rules, with notices on the row
 * above it and a footer below. All of it is pure.
 */
import type { View } from "./Screen.ts"

export interface Prompt {
  readonly hasDraft: boolean
  readonly hasStashedDraft: boolean
  readonly isScrolledBack: boolean
  /** Whether one more Ctrl+D would exit. */
  readonly offersExit: boolean
  readonly permissionMode: string | undefined
  /** Shown only for some seconds, after a start and after each change. */
  readonly effort: string | undefined
}

const modes = new Map([
  ["manual mode", "default"],
  ["accept edits", "acceptEdits"],
  ["plan mode", "plan"],
  ["auto mode", "auto"],
  ["don't ask", "dontAsk"],
  ["bypass permissions", "bypassPermissions"],
])

const isRule = (row: string): boolean => /^─{3}.*─$/.test(row)

/** The prompt, if the cursor is in it. It is not in a dialog, a search, the transcript view or shell mode. */
export const read = ({ rows, cursor, isDimAfterCursor }: View): Prompt | undefined => {
  const top = rows.findLastIndex((row, index) => index < cursor.row && isRule(row))
  const bottom = rows.findIndex((row, index) => index > cursor.row && isRule(row))
  const box = top === -1 || bottom === -1 ? [] : rows.slice(top + 1, bottom)
  if (!box[0]?.startsWith("❯")) return undefined

  const footer = rows.slice(bottom + 1).join("\n")
  const notices = `${rows[top - 1]}\n${footer}`
  const isEmpty = box.length === 1 && cursor.column === 2 && (box[0] === "❯" || isDimAfterCursor)
  return {
    hasDraft: !isEmpty,
    hasStashedDraft: notices.includes("draft stashed"),
    isScrolledBack: rows.slice(Math.max(top - 3, 0), top).some((row) => /\(\S+\) ↓/.test(row)),
    offersExit: footer.includes("again to exit"),
    permissionMode: modes.get(/^ +[⏸⏵]+ ([a-z' ]+?) on\b/m.exec(footer)?.[1] ?? ""),
    effort: /\b(low|medium|high|xhigh|max) · \/effort/.exec(notices)?.[1],
  }
}

/** Whether the prompt takes a shell command, as after `!`. */
export const isShellMode = ({ rows, cursor }: View): boolean => {
  const top = rows.findLastIndex((row, index) => index < cursor.row && isRule(row))
  return top !== -1 && rows[top + 1]?.startsWith("!") === true
}

/** Whether Claude Code asks what to do with its background work before it exits. */
export const asksAboutWork = ({ rows }: View): boolean =>
  rows.some((row) => row.trim() === "Background work is running")

/** Whether it offers to go back to an earlier message. Until the next one is sent, it keeps that choice only in memory. */
export const offersRewind = ({ rows }: View): boolean => rows.some((row) => /^ +Restore to the point before/.test(row))
