/** Codex's history on disk: one file of JSON lines for each thread. Codex resumes a shortened one without a word. */
import { existsSync } from "node:fs"
import { open, readdir } from "node:fs/promises"
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Tail from "../../files/Tail.ts"
import { damaged } from "../HistoryFiles.ts"

/** Where a thread's rollout is, and the last turn that is known to have ended in it. */
export const Mark = Schema.Struct({ path: Schema.String, turn: Schema.NullOr(Schema.String) })
export type Mark = typeof Mark.Type

const ENDING = /"task_complete"|"turn_aborted"/

const decodeEnding = Schema.decodeOption(
  Schema.fromJsonString(
    Schema.Struct({
      timestamp: Schema.optionalKey(Schema.String),
      payload: Schema.Struct({ type: Schema.Literals(["task_complete", "turn_aborted"]), turn_id: Schema.String }),
    }),
  ),
)

const unreadable = (error: unknown) => damaged(`Codex's history cannot be read (${String(error)})`)

/** The end of a rollout, in which the last turn is looked for first. */
const TAIL_BYTES = 256 * 1024

/** The lines that match and decode, in the file or in its last bytes. A rollout can be large, so it is never held whole. */
const records = <A>(path: string, pattern: RegExp, decode: (line: string) => Option.Option<A>, bytes = Infinity) =>
  Effect.acquireRelease(Effect.tryPromise({ try: () => open(path), catch: unreadable }), (file) =>
    Effect.promise(() => file.close()),
  ).pipe(
    Effect.flatMap((file) =>
      Effect.map(Effect.tryPromise({ try: () => file.stat(), catch: unreadable }), ({ size }) =>
        Stream.fromAsyncIterable(file.readLines({ start: Math.max(0, size - bytes) }), unreadable),
      ),
    ),
    Stream.unwrap,
    Stream.filter((line) => pattern.test(line)),
    Stream.flatMap((line) => Stream.fromIterable(Option.toArray(decode(line)))),
  )

export interface Ending {
  readonly turn: string
  readonly at: string | undefined
}

/** The turns that ended, oldest first: those in the tail if they are `enough`, and otherwise all. */
const endings = Effect.fnUntraced(function* (path: string, enough: (found: Array<Ending>) => boolean) {
  const within = (bytes: number) =>
    records(path, ENDING, decodeEnding, bytes).pipe(
      Stream.map(({ payload, timestamp }): Ending => ({ turn: payload.turn_id, at: timestamp })),
      Stream.runCollect,
    )
  const recent = yield* within(TAIL_BYTES)
  return enough(recent) ? recent : yield* within(Infinity)
})

/** The turns that ended after the marked one, which must be there to its end. Compaction only adds lines. */
export const after: (mark: Mark) => Effect.Effect<ReadonlyArray<string>, AdapterError> = Effect.fnUntraced(function* ({
  path,
  turn,
}) {
  if (turn === null) return []
  const found = yield* endings(path, (recent) => recent.some((_) => _.turn === turn))
  const turns = found.map((_) => _.turn)
  if (turns.includes(turn)) return turns.slice(turns.lastIndexOf(turn) + 1)
  return yield* damaged(`the last turn is missing from ${path}`)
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

export const lastEnding = (path: string): Effect.Effect<Ending | undefined, AdapterError> =>
  Effect.map(
    endings(path, ({ length }) => length > 0),
    (found) => found.at(-1),
  )

/** Marks the rollout as it is now, for a client that is not told the ids of turns. */
export const mark = (path: string): Effect.Effect<Mark, AdapterError> =>
  Effect.map(lastEnding(path), (last) => ({ path, turn: last?.turn ?? null }))

/** Whether the last turn that began in the rollout has ended there. In one that cannot be read, it has not. */
export const isAtRest = (path: string): boolean => {
  try {
    for (const { line } of Tail.linesFromEnd(path)) {
      if (line.includes('"type":"task_started"')) return false
      if (ENDING.test(line.toString()) && Option.isSome(decodeEnding(line.toString()))) return true
    }
    return false
  } catch {
    return false
  }
}

/** Reads one kind of record, from a time in epoch milliseconds. Only lines that match `pattern` are parsed. */
export const payloads = <A>(
  pattern: RegExp,
  payload: Schema.Decoder<A>,
): ((path: string, since: number) => Stream.Stream<A, AdapterError>) => {
  const decode = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Struct({ timestamp: Schema.String, payload })))
  return (path, since) =>
    records(path, pattern, decode).pipe(
      Stream.filter(({ timestamp }) => Date.parse(timestamp) >= since),
      Stream.map(({ payload }) => payload),
    )
}

/** Folders are named by year, month and day. A file's name has the local time, and then ids that sort by real time. */
const newest = async (folder: string, threadId: string): Promise<string | undefined> => {
  const names = (await readdir(folder)).map((name) => basename(name, COMPRESSED))
  const ids = (name: string) => name.slice(name.indexOf(threadId))
  const own = names.filter((name) => name.includes(`-${threadId}`) && name.endsWith(".jsonl"))
  if (own.length > 0)
    return join(
      folder,
      own.reduce((a, b) => (ids(a) > ids(b) ? a : b)),
    )
  for (const name of names
    .filter((name) => /^\d+$/.test(name))
    .toSorted()
    .toReversed()) {
    const found = await newest(join(folder, name), threadId)
    if (found !== undefined) return found
  }
  return undefined
}

/** The current rollout of a thread, for a client that is not told its path. Each rewind begins a new one. It may be compressed. */
export const find = (home: string, threadId: string): Effect.Effect<string | undefined> =>
  Effect.promise(() => newest(join(home, "sessions"), threadId).catch(() => undefined))
