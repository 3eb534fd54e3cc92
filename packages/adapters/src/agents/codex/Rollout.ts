/** Codex's history on disk: one file of JSON lines for each thread. Codex resumes a shortened one without a word. */
import { existsSync } from "node:fs"
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Files from "../../files/Files.ts"
import * as Tail from "../../files/Tail.ts"
import { damaged } from "../HistoryFiles.ts"

/** Where a thread's rollout is, and the last turn that is known to have ended in it. */
export const Mark = Schema.Struct({ path: Schema.String, turn: Schema.NullOr(Schema.String) })
export type Mark = typeof Mark.Type

const Ending = Schema.Struct({
  timestamp: Schema.optionalKey(Schema.String),
  payload: Schema.Struct({ type: Schema.Literals(["task_complete", "turn_aborted"]), turn_id: Schema.String }),
})
const decodeEnding = Schema.decodeOption(Schema.fromJsonString(Ending))

const endingOf = (line: Buffer) =>
  line.includes('"task_complete"') || line.includes('"turn_aborted"') ? decodeEnding(line.toString()) : Option.none()

/** Gives `read` the lines, last first. A rollout can be large, so only as much of it is read as `read` takes. */
export const fromEnd = <A>(
  path: string,
  read: (lines: ReturnType<typeof Tail.linesFromEnd>) => A,
): Effect.Effect<A, AdapterError> =>
  Effect.try({
    try: () => read(Tail.linesFromEnd(path)),
    catch: (error) => damaged(`Codex's history cannot be read (${String(error)})`),
  })

/** The turns that ended, last first, back to the one that `isOldest` picks. */
const endings = (path: string, isOldest: (turn: string) => boolean) =>
  fromEnd(path, (lines) => {
    const found: Array<{ readonly turn: string; readonly at: string | undefined }> = []
    for (const { line } of lines) {
      const ending = Option.getOrUndefined(endingOf(line))
      if (ending === undefined) continue
      found.push({ turn: ending.payload.turn_id, at: ending.timestamp })
      if (isOldest(ending.payload.turn_id)) break
    }
    return found
  })

/** The turns that ended after the marked one, last first. That one must be there to its end. Compaction only adds lines. */
export const after: (mark: Mark) => Effect.Effect<ReadonlyArray<string>, AdapterError> = Effect.fnUntraced(function* ({
  path,
  turn,
}) {
  if (turn === null) return []
  const turns = (yield* endings(path, (ended) => ended === turn)).map((_) => _.turn)
  return turns.pop() === turn ? turns : yield* damaged(`the last turn is missing from ${path}`)
})

/** Confirms that the marked turn is in the rollout. */
export const check = (mark: Mark): Effect.Effect<string, AdapterError> =>
  Effect.as(after(mark), mark.turn === null ? "no turn has ended yet" : "the last turn is in Codex's history")

/** After a failed write, as on a full disk, Codex keeps the lines in memory and tries again when it next has one to add. */
export const UNSAVED = "Codex has not saved the last turn; it tries again with the next message"

/** Codex may announce the end of a turn a moment before it has written it. */
export const WRITE_GRACE = { times: 10, schedule: Schedule.spaced(50) }

/** Codex may replace an old rollout with a compressed copy. It puts the rollout back when it resumes the thread. */
const COMPRESSED = ".zst"

export const isCompressed = (path: string): boolean => !existsSync(path) && existsSync(path + COMPRESSED)

/** The check before a resume. Not every Node reads zstd, so a compressed rollout is checked once Codex has put it back. */
export const checkUnlessCompressed = (mark: Mark): Effect.Effect<void, AdapterError> =>
  Effect.suspend(() => (isCompressed(mark.path) ? Effect.void : Effect.asVoid(check(mark))))

/** Marks the rollout as it is now. `at` is when the marked turn ended. */
export const mark = (path: string): Effect.Effect<Mark & { readonly at?: string | undefined }, AdapterError> =>
  Effect.map(
    endings(path, () => true),
    ([last = { turn: null }]) => ({ path, ...last }),
  )

/** Whether the last turn that began in the rollout has ended there. In one that cannot be read, it has not. */
export const isAtRest = (path: string): Effect.Effect<boolean> =>
  fromEnd(path, (lines) => {
    for (const { line } of lines) {
      if (line.includes('"type":"task_started"')) return false
      if (Option.isSome(endingOf(line))) return true
    }
    return false
  }).pipe(Effect.orElseSucceed(() => false))

/** Folders are named by year, month and day. A file's name has the local time, and then ids that sort by real time. */
const newest = (folder: string, threadId: string): string | undefined => {
  const names = Files.list(folder).map((path) => basename(path, COMPRESSED))
  const ids = (name: string) => name.slice(name.indexOf(threadId))
  const own = names.filter((name) => name.includes(`-${threadId}`) && name.endsWith(".jsonl"))
  const [last] = own.toSorted((a, b) => (ids(a) > ids(b) ? -1 : 1))
  if (last !== undefined) return join(folder, last)
  const folders = names.filter((name) => /^\d+$/.test(name)).toSorted()
  return folders.reduceRight<string | undefined>(
    (found, name) => found ?? newest(join(folder, name), threadId),
    undefined,
  )
}

/** The current rollout of a thread, for a client that is not told its path. Each rewind begins a new one. It may be compressed. */
export const find = (home: string, threadId: string): Effect.Effect<string | undefined> =>
  Effect.sync(() => newest(join(home, "sessions"), threadId))
