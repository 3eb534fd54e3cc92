/**
 * A session's history on disk: one JSON row a line, only ever appended. Claude Code resumes a shortened or torn file
 * without a word, and lets two processes write to one, so both are checked here. Every read starts at the file's end and
 * stops at the marked message, so its cost does not grow with the conversation.
 */
import { appendFileSync, existsSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { isAlive, startedAfter } from "@torpor/core/process/Outsider"
import * as Files from "../../files/Files.ts"
import { linesFromEnd } from "../../files/Tail.ts"
import { damaged, type Place } from "../HistoryFiles.ts"

/** A message, and the byte at which its row began. If it is later found any earlier, something before it was cut. */
export const Mark = Schema.Struct({ uuid: Schema.String, offset: Schema.Int })
export type Mark = typeof Mark.Type

const Row = Schema.Struct({
  type: Schema.Literals(["user", "assistant"]),
  uuid: Schema.String,
  message: Schema.Struct({ content: Schema.Unknown }),
  cwd: Schema.optionalKey(Schema.String),
  timestamp: Schema.optionalKey(Schema.String),
  isMeta: Schema.optionalKey(Schema.Unknown),
  isCompactSummary: Schema.optionalKey(Schema.Unknown),
})
const decodeRow = Schema.decodeUnknownOption(Schema.fromJsonString(Row))
/** Every row of the conversation names the one before it. A compaction begins a new chain, and names the old one's end. */
const Parent = Schema.optionalKey(Schema.NullOr(Schema.String))
const decodeLink = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ uuid: Schema.String, parentUuid: Parent, logicalParentUuid: Parent })),
)

/** `--resume` would take anything else for a title or a path. */
export const isSessionId = (id: string): boolean => /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(id)

/** Where Claude Code keeps the transcripts of a working folder. On macOS it composes accents first. */
export const projectOf = (folder: string, cwd: string): string =>
  join(folder, "projects", (process.platform === "darwin" ? cwd.normalize() : cwd).replace(/[^a-zA-Z0-9]/g, "-"))

/** The transcript's path, if it exists. It may be in another project's folder, as when the session is in a worktree. */
export const locate = ({ folder, cwd, sessionId }: Place): string | undefined => {
  const within = (project: string) => join(project, `${sessionId}.jsonl`)
  const usual = within(projectOf(folder, cwd))
  return existsSync(usual) ? usual : Files.list(join(folder, "projects")).map(within).find(existsSync)
}

/** The rows that hold the given text and decode, last first. Most rows are bookkeeping, and are never parsed. */
function* fromEnd<A>(decode: (row: string) => Option.Option<A>, file: string | undefined, text: string, floor = 0) {
  for (const { line, offset } of file === undefined ? [] : linesFromEnd(file, floor)) {
    const row = line.includes(text) ? decode(line.toString()) : Option.none()
    if (Option.isSome(row)) yield { ...row.value, offset }
  }
}

const reading = <A>(read: () => A): Effect.Effect<A, AdapterError> =>
  Effect.try({ try: read, catch: (error) => damaged(`its transcript cannot be read (${String(error)})`) })

const lastRow = (file: string | undefined, before = Infinity) => {
  for (const row of fromEnd(decodeRow, file, '"uuid"')) if (row.offset < before) return row
  return undefined
}

/** The last message on disk, or `null` if there is none. */
export const lastMessage = (place: Place): Effect.Effect<Mark | null, AdapterError> =>
  reading(() => {
    const last = lastRow(locate(place))
    return last === undefined ? null : { uuid: last.uuid, offset: last.offset }
  })

/** The folder that the shell was in at the last message. */
export const lastFolder = (place: Place): Effect.Effect<string | undefined, AdapterError> =>
  reading(() => lastRow(locate(place))?.cwd)

/** A worktree that one of the user's hooks made need not be git's. */
const Worktree = Schema.Struct({ worktreePath: Schema.String, hookBased: Schema.optionalKey(Schema.Boolean) })
const decodeWorktree = Schema.decodeUnknownOption(
  Schema.fromJsonString(
    Schema.Struct({ type: Schema.Literal("worktree-state"), worktreeSession: Schema.NullOr(Worktree) }),
  ),
)

/** The worktree that the session has entered and not left. A resume goes back into it, if it is still there. */
export const worktree = (place: Place): Effect.Effect<typeof Worktree.Type | undefined, AdapterError> =>
  reading(() => {
    const file = locate(place)
    if (file === undefined) return undefined
    // Entering one moves both the transcript and the shell. If neither has moved, the whole file need not be searched.
    if (dirname(file) === projectOf(place.folder, place.cwd) && lastRow(file)?.cwd === place.cwd) return undefined
    const [last] = fromEnd(decodeWorktree, file, '"worktree-state"')
    return last?.worktreeSession ?? undefined
  })

/** Fails unless the marked message is still there, with nothing cut before it. Gives the transcript's path. */
export const find: (place: Place, mark: Mark) => Effect.Effect<string, AdapterError> = Effect.fnUntraced(function* (
  place,
  { uuid, offset },
) {
  const file = locate(place)
  if (file === undefined)
    return yield* damaged(`the transcript of session ${place.sessionId} is gone from ${place.folder}`)
  if (yield* reading(() => Iterable.some(fromEnd(decodeRow, file, uuid, offset), (row) => row.uuid === uuid)))
    return file
  const time = yield* reading(() => lastRow(file)?.timestamp)
  return yield* damaged(`the transcript ${file} has lost messages${time ? `, and ends with one from ${time}` : ""}`)
})

/** Where the first row after the mark begins whose parent is not in the file. */
const firstOrphan = (file: string | undefined, mark: Mark | null): number | undefined => {
  const childOf = new Map<string, number>()
  let isNew = true
  for (const link of fromEnd(decodeLink, file, '"parentUuid"')) {
    childOf.delete(link.uuid)
    // What precedes a compaction is not sent to the model again.
    isNew &&= link.uuid !== mark?.uuid && link.parentUuid !== null
    if (isNew && link.parentUuid) childOf.set(link.parentUuid, link.offset)
    if (!isNew && childOf.size === 0) break
  }
  return childOf.size === 0 ? undefined : Math.min(...childOf.values())
}

/**
 * Fails if rows are missing between the mark and the end. Claude Code drops the rows that it cannot write, as on a full
 * disk, and goes on with the next ones once it can.
 */
export const hasNoGap: (place: Place, mark: Mark | null) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (place, mark) {
    const file = locate(place)
    const orphan = yield* reading(() => firstOrphan(file, mark))
    if (orphan === undefined) return
    const time = yield* reading(() => lastRow(file, orphan)?.timestamp)
    return yield* damaged(`the transcript ${file} has lost messages${time ? ` after the one from ${time}` : ""}`)
  },
)

/** Fails unless the marked message is there, with nothing missing before or after it. An agent may be writing. */
export const holds = (place: Place, mark: Mark): Effect.Effect<string, AdapterError> =>
  Effect.tap(find(place, mark), hasNoGap(place, mark))

const isTorn = (file: string): boolean => {
  const [rest] = linesFromEnd(file)
  return rest !== undefined && rest.line.length > 0
}

/** Like `holds`, and the last row must be whole. Call it only while no agent writes to the file. */
export const verify: (place: Place, mark: Mark) => Effect.Effect<string, AdapterError> = Effect.fnUntraced(
  function* (place, mark) {
    const file = yield* holds(place, mark)
    return (yield* reading(() => isTorn(file))) ? yield* damaged(`the transcript ${file} ends in a torn line`) : file
  },
)

/** Ends a torn last line, as Claude Code does before it adds a row. Tells whether there was one. */
export const endTornLine = (place: Place): Effect.Effect<boolean, AdapterError> =>
  reading(() => {
    const file = locate(place)
    if (file === undefined || !isTorn(file)) return false
    appendFileSync(file, "\n")
    return true
  })

/** Claude Code also writes tool results, command output and reminders in the user's name. */
const isPrompt = ({ type, message: { content }, isMeta, isCompactSummary }: typeof Row.Type): boolean => {
  const first: unknown = Array.isArray(content) ? content[0] : { text: content }
  if (type !== "user" || isMeta || isCompactSummary || !Predicate.isObject(first)) return false
  const injected = /^(<(local-command-|task-notification)|\[Request interrupted)/
  return first.type !== "tool_result" && !(Predicate.isString(first.text) && injected.test(first.text))
}

/** The uuids of the prompts that follow the marked message. */
export const promptsAfter = (place: Place, mark: Mark): Effect.Effect<ReadonlyArray<string>, AdapterError> =>
  reading(() => {
    const prompts: Array<string> = []
    for (const row of fromEnd(decodeRow, locate(place), '"uuid"', mark.offset)) {
      if (row.uuid === mark.uuid) break
      if (isPrompt(row)) prompts.push(row.uuid)
    }
    return prompts
  })

/**
 * Whether the latest message descends from the marked turn. It does not after a rewind, or when two processes wrote at
 * once, and a resume would silently drop the turn. Any row of the turn will do, since Claude Code leaves out a tool call
 * that has no result.
 */
const descends = (file: string | undefined, mark: Mark): boolean => {
  const decode = (text: string) => Option.map(decodeLink(text), (link) => ({ ...link, text }))
  let ancestor: string | null | undefined
  let inTurn = false
  for (const link of fromEnd(decode, file, '"parentUuid"')) {
    if (link.parentUuid === undefined) continue
    inTurn ||= link.uuid === mark.uuid
    if (ancestor === undefined || link.uuid === ancestor) {
      if (inTurn) return true
      ancestor = link.parentUuid ?? link.logicalParentUuid ?? null
    }
    if (inTurn && Option.exists(decodeRow(link.text), isPrompt)) break
  }
  return false
}

const OURS = "746f7270"

/**
 * Claude Code silently drops a message whose uuid it has seen, so each gets a new one, whatever the thread calls it. The
 * fixed ending tells Torpor's prompts from others in the transcript.
 */
export const promptUuid = (): string => crypto.randomUUID().slice(0, -OURS.length) + OURS

export const isOurs = (uuid: string): boolean => uuid.endsWith(OURS)

/** How many prompts others have sent since the mark. */
export const countOutside = (place: Place, mark: Mark): Effect.Effect<number, AdapterError> =>
  Effect.map(promptsAfter(place, mark), (uuids) => uuids.filter((uuid) => !isOurs(uuid)).length)

/** Fails if others have forked the conversation before the mark. */
export const hasNoFork: (place: Place, mark: Mark) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (place, mark) {
    const file = locate(place)
    if ((yield* countOutside(place, mark)) === 0 || (yield* reading(() => descends(file, mark)))) return
    return yield* damaged(`the transcript ${file} goes on from before the thread's last turn`)
  },
)

const Holder = Schema.Struct({
  pid: Schema.Int,
  sessionId: Schema.String,
  procStart: Schema.optionalKey(Schema.String),
})
export type Holder = typeof Holder.Type
const readHolder = Files.reader(Holder)

/** A killed process leaves its file behind, and its pid may be reused. `procStart` tells, in ticks of 10 ms. */
const isRunning = ({ pid, procStart }: Holder): boolean =>
  isAlive(pid, procStart === undefined ? undefined : Number(procStart) * 10)

/** The live Claude Code processes of a config folder, each with the session that it holds now. */
export const holders = (folder: string): ReadonlyArray<Holder> =>
  Files.list(join(folder, "sessions"))
    .filter((path) => /\d\.json$/.test(path))
    .flatMap((path) => readHolder(path) ?? [])
    .filter(isRunning)

/** On macOS, `holders` goes by pids alone. A process that is younger than its file did not write it. That takes a run of `ps` to see. */
const hasReusedPid = (folder: string, { pid }: Holder): boolean =>
  process.platform === "darwin" &&
  startedAfter(pid, Number(Files.stat(join(folder, "sessions", `${pid}.json`))?.mtimeMs ?? Infinity))

/** The whole check before a resume. With no mark, the session has no recorded message that could be missing. */
export const check: (place: Place, mark: Mark | null) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (place, mark) {
    const holder = holders(place.folder).find((_) => _.sessionId === place.sessionId && !hasReusedPid(place.folder, _))
    // A holder may be halfway through a row.
    if (mark !== null) yield* (holder === undefined ? verify : find)(place, mark)
    if (holder === undefined) return
    const message = `another Claude Code process (pid ${holder.pid}) holds its session`
    return yield* new AdapterError({ kind: "held", message })
  },
)
