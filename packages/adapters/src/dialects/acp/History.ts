/** Keeps a thread's checkpoint in step with the session that the agent holds. */
import { statSync } from "node:fs"
import { join, relative } from "node:path"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import type { AdapterError, Evidence, Launch, Outcome } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import { type HistoryFiles, damaged } from "../../agents/HistoryFiles.ts"
import * as Tail from "../../files/Tail.ts"
import * as Checkpoint from "./Checkpoint.ts"

export const unsaved = ({ file }: Checkpoint.Saved): AdapterError => damaged(`the last turn is missing from ${file}`)

/** A turn that another program has only begun may show in nothing but the lines that it added. */
const addsNothing = (files: HistoryFiles, file: string, from: number): boolean => {
  try {
    for (const { line } of Tail.linesFromEnd(file, from)) {
      if (line.length > 0 && !files.isBookkeeping(line.toString())) return false
    }
    return statSync(file).size >= from
  } catch {
    return false
  }
}

/** Whether the agent's file shows that the conversation has not gone on since the checkpoint. It needs no agent. */
export const isUnchanged = (
  files: HistoryFiles | undefined,
  { env, cwd, sessionId }: { readonly env: Env; readonly cwd: string; readonly sessionId: string },
  known: Checkpoint.Checkpoint,
): Effect.Effect<boolean, AdapterError> => {
  const { saved, closedSize } = known
  if (files === undefined || saved === null) return Effect.succeed(closedSize === Checkpoint.size(known))
  return Effect.map(
    files.mark({ folder: files.folder(env, cwd), cwd, sessionId }),
    (now) => now?.last === saved.last && (closedSize === null || addsNothing(files, now.file, closedSize)),
  )
}

const PROMPTS_KEPT = 16

const WRITE_GRACE = { times: 10, schedule: Schedule.spaced(100) }

export const movedTo = (folder: string, saved: Checkpoint.Saved): Checkpoint.Saved => ({
  ...saved,
  folder,
  file: join(folder, relative(saved.folder, saved.file)),
})

interface Turn {
  readonly prompt: string
  readonly outcome: Outcome
  /** From `Replay.excerpts`. `spoke` says whether the agent sent any output at all. */
  readonly reply: ReadonlyArray<string>
  readonly spoke: boolean
  /** Whether the model wrote anything. What an agent says by itself, as when a hook stops a prompt, need not be saved. */
  readonly usedModel: boolean
}

export interface History {
  readonly checkpoint: () => Checkpoint.Checkpoint
  /** The id under which the agent saves the session. It can differ from the one in its messages. */
  readonly nativeId: () => string
  readonly begin: (nativeId: string, checkpoint: Checkpoint.Checkpoint) => void
  readonly record: (change: Partial<Checkpoint.Checkpoint>) => void
  /** The agent has started a new conversation in the same session. Until it has a file, its id may be unknown. */
  readonly moveTo: (nativeId: string | undefined) => void
  /** The agent may have dropped earlier messages on purpose, as in a compaction. */
  readonly rewritten: () => void
  /** Between turns: notices whether another process has gone on with the session. */
  readonly lookAround: Effect.Effect<void>
  /** Between turns: whether the file has turns that another program added, and that the agent does not know. */
  readonly wentOnElsewhere: Effect.Effect<boolean>
  /** Between turns: fails unless the last turn is in the file. It gives the agent a moment to write it. */
  readonly isSaved: Effect.Effect<void, AdapterError>
  /** The agent has said that it could not write to the file. That holds until `recover --accept`. */
  readonly writeFailed: (agent: string) => void
  /** A close begins in a turn. What the file gains from here on is the end of that turn. */
  readonly cutOff: () => void
  readonly turnEnded: (turn: Turn) => void
  /** Takes note of the id that the agent gave a prompt, and tells whether it has given it before. */
  readonly isRepeat: (messageId: string | undefined) => boolean
  /** Marks the end of the agent's file. */
  readonly advance: Effect.Effect<void, AdapterError>
  /** Once the agent has let go of the session: confirms that it is saved. */
  readonly confirm: Evidence
}

export const make = (files: HistoryFiles | undefined, { session: { cwd }, env, emit }: Launch): History => {
  const lock = Semaphore.makeUnsafe(1)
  let checkpoint = Checkpoint.empty
  let sessionId = ""
  let rewritten = false
  let isCutOff = false
  /** Whether the mark was taken since the session was opened. */
  let isMarkOwn = false
  /** It stays set when the mark moves on, as for a load: the agent still lacks those turns. */
  let isOutrun = false
  /** The file's size when it was last marked, and its last message before the running turn. */
  let markedSize: number | undefined
  let before: string | undefined

  const record = (change: Partial<Checkpoint.Checkpoint>) => {
    const next = { ...checkpoint, ...change }
    if (!Equal.equals(next, checkpoint)) emit({ _tag: "Changed", checkpoint: (checkpoint = next) })
  }

  const advance = Effect.gen(function* () {
    if (files === undefined || sessionId === "") return
    const place = { folder: files.folder(env, cwd), cwd, sessionId }
    const old = rewritten || checkpoint.saved === null ? null : movedTo(place.folder, checkpoint.saved)
    rewritten = false
    // The mark moves only while the old one holds. Otherwise a file that was cut under a live agent would pass.
    if (old !== null) yield* files.holds({ ...place, ...old })
    const size = Checkpoint.size(checkpoint)
    const found = yield* files.mark(place, isMarkOwn && old !== null ? old : undefined)
    if (found === undefined || place.sessionId !== sessionId) return
    markedSize = size
    isMarkOwn = true
    const isBehind = checkpoint.isBehind && found.last === checkpoint.saved?.last
    record({ saved: { folder: place.folder, ...found }, isBehind })
  }).pipe(Semaphore.withPermit(lock))

  const hasForeignTurn = Effect.gen(function* () {
    const { saved, isBehind } = checkpoint
    if (files === undefined || saved === null) return false
    // What the file gains now is the agent's own turn, written late.
    if (isBehind) return yield* Effect.as(advance, false)
    return yield* files.hasPromptAfter({ ...saved, cwd, sessionId })
  }).pipe(Effect.orElseSucceed(() => false))

  const wentOnElsewhere = Effect.suspend(() =>
    isOutrun ? Effect.succeed(true) : Effect.map(hasForeignTurn, (found) => (isOutrun = found)),
  )

  const requireSaved = Effect.suspend(() => {
    const { unwritten, isBehind, saved } = checkpoint
    return unwritten ? damaged(unwritten) : isBehind && saved !== null ? unsaved(saved) : Effect.void
  })

  const lookAround = Effect.gen(function* () {
    before = checkpoint.saved?.last
    isCutOff = false
    // A file that is gone, as into an archive, is compared again at the next load.
    if (!checkpoint.isMirror || checkpoint.saved === null || (Checkpoint.size(checkpoint) ?? markedSize) === markedSize)
      return
    // What an agent adds by itself between turns, such as a subagent's report, is in the thread's record too.
    if (files === undefined || (yield* wentOnElsewhere)) record({ isMirror: false })
  })

  return {
    checkpoint: () => checkpoint,
    nativeId: () => sessionId,
    begin: (id, known) => {
      sessionId = id
      isOutrun = false
      isMarkOwn = false
      checkpoint = { ...known, version: 1, closedSize: null, isBehind: false, mayBeShorter: false }
    },
    record,
    moveTo: (id) => {
      if (id === sessionId) return
      sessionId = id ?? ""
      checkpoint = {
        ...checkpoint,
        saved: null,
        isBehind: false,
        answered: false,
        reply: [],
        unwritten: null,
      }
      emit({ _tag: "Changed", checkpoint, prompted: id !== undefined, ...(id && { nativeSessionId: id }) })
    },
    rewritten: () => {
      rewritten = true
      record({ reply: [] })
    },
    lookAround,
    wentOnElsewhere,
    isSaved: Effect.suspend(() =>
      checkpoint.isBehind && !checkpoint.unwritten
        ? Effect.retry(Effect.andThen(advance, requireSaved), WRITE_GRACE)
        : requireSaved,
    ),
    writeFailed: (agent) => {
      const unwritten = `${agent} could not write its history, so the last turn is missing, with all since ${new Date().toISOString()}`
      record({ unwritten: checkpoint.unwritten ?? unwritten })
    },
    cutOff: () => void (isCutOff = true),
    turnEnded: ({ prompt, outcome, reply, spoke, usedModel }) => {
      // An agent answers its own commands, and need not save that. They, and a turn that was cut off, may also have
      // compacted the history, and left no reply to know it by.
      const isCommand = /^\/[\w:-]+(\s|$)/.test(prompt)
      const isKept = !isCommand && outcome.state === "completed" && checkpoint.saved === null
      // Where there are files to look at, they show whether a command began a history.
      const counts = (spoke || outcome.state === "completed") && !(isCommand && files !== undefined)
      const isOwed = usedModel && !isCommand && outcome.state === "completed" && before !== undefined
      const isBehind = checkpoint.isBehind || (isOwed && before === checkpoint.saved?.last)
      // Only the agent knows whether it has kept a prompt that failed.
      const isMirror = checkpoint.isMirror && outcome.state !== "failed"
      record({ answered: checkpoint.answered || counts, reply: isKept ? reply : [], isBehind, isMirror })
      before = undefined
      // A conversation may begin with no prompt, as by an editor's steering. It must be resumed all the same.
      if (spoke && counts && sessionId !== "") emit({ _tag: "Changed", prompted: true })
    },
    isRepeat: (messageId) => {
      if (messageId === undefined) return false
      if (checkpoint.prompts.includes(messageId)) return true
      record({ prompts: [...checkpoint.prompts, messageId].slice(-PROMPTS_KEPT) })
      return false
    },
    advance,
    confirm: Effect.gen(function* () {
      if (!isCutOff) yield* lookAround
      yield* advance
      yield* requireSaved
      const size = Checkpoint.size(checkpoint)
      if (files !== undefined && size !== undefined) record({ closedSize: size })
      if (checkpoint.saved !== null) return `the last turn is in ${checkpoint.saved.file}`
      if (checkpoint.answered) return "the agent let go of the session; its history is checked at the next resume"
      // A first message that got no output, or that was only a command, leaves nothing that the agent could resume.
      emit({ _tag: "Changed", prompted: false })
      return "the session has no history yet"
    }),
  }
}
