/**
 * What must hold besides a transcript's mark, so that a resume brings back the same conversation. Claude Code goes on
 * without a word when it cannot write its transcript, and when it resumes a session whose worktree is gone.
 */
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { damaged, damageFrom, type Place, shorterHistory } from "../HistoryFiles.ts"
import type * as Messages from "./Messages.ts"
import * as Transcript from "./Transcript.ts"

/** The part of a checkpoint that is the same with and without a wrapper. */
export const Expected = Schema.Struct({
  /** The uuid of the last reply. The mark shows only what reached the disk, and this what should have. */
  reply: Schema.NullOr(Schema.String),
  /** Set once it is known that Claude Code failed to write part of the conversation. */
  writesLost: Schema.optionalKey(Schema.Boolean),
  /** The permission mode in which that reply was given. */
  mode: Schema.optionalKey(Schema.String),
  /** A removed worktree that the user has agreed to go on without. It holds for the next resume only. */
  givenUpWorktree: Schema.optionalKey(Schema.String),
})
export type Expected = typeof Expected.Type

export const nothing: Expected = { reply: null, writesLost: false }

/** Follows a turn's messages, and at its result gives the uuid of the last one that Claude Code must have saved. */
export interface Replies {
  readonly onMessage: (message: Messages.Message) => void
  readonly onResult: (result: Messages.Result) => string | undefined
}

export const replies = (): Replies => {
  let reply: string | undefined
  let toolResult: string | undefined
  return {
    onMessage: ({ type, uuid, parent_tool_use_id, message: { model, content } }) => {
      if (parent_tool_use_id) return
      // What Claude Code says in the model's name need not be saved.
      if (type === "assistant" && model !== "<synthetic>") reply = uuid
      if (Array.isArray(content) && content[0]?.type === "tool_result") toolResult = uuid
    },
    // A reply that was cut off need not be saved, but the result of a tool that ran must be.
    onResult: ({ is_error }) => {
      const last = is_error ? toolResult : reply
      reply = toolResult = undefined
      return last
    },
  }
}

/** The frame also tells of failed writes to other files than the transcript. */
export const losesTranscript = ({ lost }: { readonly lost?: ReadonlyArray<string> }): boolean =>
  lost?.includes("transcript") ?? true

export const checkSaved = (place: Place, expected: Expected): Effect.Effect<void, AdapterError> => {
  if (expected.writesLost) return damaged("Claude Code could not save part of the conversation")
  if (expected.reply === null) return Effect.void
  return Effect.asVoid(Transcript.find(place, { uuid: expected.reply, offset: 0 }))
}

/** A folder that was made again after `git worktree remove` is part of the main checkout, and has no `.git`. */
const removedWorktree = (place: Place) =>
  Effect.map(Transcript.worktree(place), (entered) => {
    if (entered === undefined) return undefined
    const { worktreePath, hookBased } = entered
    return existsSync(hookBased ? worktreePath : join(worktreePath, ".git")) ? undefined : worktreePath
  })

export const checkWorktree = (place: Place, expected: Expected): Effect.Effect<void, AdapterError> =>
  Effect.flatMap(removedWorktree(place), (path) => {
    if (path === undefined || path === expected.givenUpWorktree) return Effect.void
    const message = `the worktree ${path} that it works in is gone. Put it back, or it would go on in ${place.cwd}`
    return new AdapterError({ kind: "environment", message })
  })

/** Gives up what the checks above would refuse, and a torn last line. Each note says what was given up. */
export const accept: (
  place: Place,
  expected: Expected,
) => Effect.Effect<{ readonly expected: Expected; readonly notes: ReadonlyArray<string> }, AdapterError> =
  Effect.fnUntraced(function* (place, expected) {
    // With no message left, there is no conversation to go on with.
    if ((yield* Transcript.lastMessage(place)) === null) return { expected, notes: [] }
    yield* Transcript.check(place, null)

    const notes: Array<string> = []
    if (yield* Transcript.endTornLine(place)) notes.push("The transcript's torn last line is left out.")
    const damage = yield* damageFrom(checkSaved(place, expected))
    if (damage !== undefined) notes.push(shorterHistory(damage))
    const saved = damage === undefined ? expected : { ...expected, ...nothing }

    const path = yield* removedWorktree(place)
    if (path === undefined) return { expected: saved, notes }
    // Claude Code itself tells the model that its folder has changed.
    notes.push(`The worktree ${path} is gone, so the thread goes on in ${place.cwd}.`)
    return { expected: { ...saved, givenUpWorktree: path }, notes }
  })
