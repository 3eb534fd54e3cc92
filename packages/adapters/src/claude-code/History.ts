/** Keeps a thread's checkpoint in step with the session that Claude Code holds. */
import { randomUUID } from "node:crypto"
import { renameSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Schema from "effect/Schema"
import { AdapterError, type Launch, type Session } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/thread/Thread"
import { Grants, noGrants } from "./Approvals.ts"
import { configFolder } from "./Identity.ts"
import * as Transcript from "./Transcript.ts"

const Checkpoint = Schema.Struct({
  folder: Schema.String,
  mark: Schema.NullOr(Transcript.Mark),
  /** The uuid of the last reply. The mark shows only what reached the disk, and this what should have. */
  reply: Schema.NullOr(Schema.String),
  grants: Grants,
})
export type Checkpoint = typeof Checkpoint.Type
const isCheckpoint = Schema.is(Checkpoint)

const OURS = "746f7270"

/**
 * Claude Code silently drops a message whose uuid it has seen, so each gets a new one, whatever the thread calls it. The
 * fixed ending tells Torpor's prompts from others in the transcript.
 */
export const promptUuid = (): string => randomUUID().slice(0, -OURS.length) + OURS

/** How many prompts others have sent since the mark. It fails if they forked the conversation before it. */
const addedOutside = Effect.fnUntraced(function* (place: Transcript.Place, mark: Transcript.Mark) {
  const added = (yield* Transcript.promptsAfter(place, mark)).filter((uuid) => !uuid.endsWith(OURS))
  if (added.length > 0) yield* Transcript.descends(place, mark)
  return added.length
})

/** What the user has allowed for good in this thread. */
export const grantsOf = ({ checkpoint }: Session): Grants => (isCheckpoint(checkpoint) ? checkpoint.grants : noGrants)

const findReply = (place: Transcript.Place, known: Checkpoint | undefined) =>
  known?.reply ? Transcript.find(place, { uuid: known.reply, offset: 0 }) : Effect.void

/** Looks in the sender's config folder or, after a crash, in the recorded one. */
export const check = ({ checkpoint, cwd, resume }: Session, env?: Env): Effect.Effect<void, AdapterError> => {
  if (resume === null) return Effect.void
  // `--resume` would take anything else for a title or a path.
  if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(resume)) {
    return Effect.fail(new AdapterError({ kind: "history", message: `"${resume}" is no Claude Code session id` }))
  }
  const known = isCheckpoint(checkpoint) ? checkpoint : undefined
  const folder = env === undefined ? known?.folder : configFolder(env, cwd)
  if (folder === undefined) return Effect.void
  const place = { folder, cwd, sessionId: resume }
  return Effect.asVoid(Effect.andThen(Transcript.check(place, known?.mark ?? null), findReply(place, known)))
}

/** Frames are handled synchronously, to keep their order. A mark that cannot be moved stays, and the close judges it. */
const attempt = (move: Effect.Effect<void, AdapterError>): void => void Effect.runSyncExit(move)

export interface History {
  /** The argument that starts or resumes the session. */
  readonly argument: string
  readonly resumes: boolean
  /** What a reader of the thread should know of the time that it was unloaded. */
  readonly notes: ReadonlyArray<string>
  readonly checkpoint: () => Checkpoint
  readonly sessionId: () => string
  readonly worktree: Effect.Effect<string | undefined, AdapterError>
  /** Follows `/clear`, which moves the agent to a new session. */
  readonly moveTo: (sessionId: string) => void
  readonly grant: (grants: Grants) => void
  /** The summary is now all that the model sees, so what came before it may go. */
  readonly compacted: () => void
  /** Marks the first prompt of a session without waiting for the end of its turn, which may be hours away. */
  readonly answered: (prompt: string) => void
  /** Marks the last message on disk. `reply` is the uuid of a reply that must be found there from now on. */
  readonly advance: (reply: string | undefined) => void
  /** Once the agent has exited: confirms that the transcript is whole and holds the last reply. */
  readonly confirm: Effect.Effect<string, AdapterError>
}

export const open: (launch: Launch) => Effect.Effect<History, AdapterError> = Effect.fnUntraced(function* ({
  session,
  env,
  emit,
}) {
  const known = isCheckpoint(session.checkpoint) ? session.checkpoint : undefined
  const folder = configFolder(env, session.cwd)
  let place: Transcript.Place = { folder, cwd: session.cwd, sessionId: session.resume ?? randomUUID() }
  const notes: Array<string> = []

  const mark = session.resume === null ? null : yield* Transcript.lastMessage(place)
  if (mark !== null && !known?.mark) yield* Transcript.verify(place, mark)
  const added = mark !== null && known?.mark ? yield* addedOutside(place, known.mark) : 0
  if (added > 0) notes.push(`${added} message(s) were sent to this session outside Torpor. The agent remembers them.`)
  // The first turn ended before any message was saved. A file without one can be neither resumed nor started, so
  // it is put aside: it may still hold the text of that message.
  const neverSaved = session.resume !== null && mark === null && known?.mark === null
  if (neverSaved) {
    const stub = Transcript.locate(place)
    const aside = `${stub}.${randomUUID().slice(0, 8)}.unsaved`
    if (stub !== undefined) yield* Effect.ignore(Effect.try(() => renameSync(stub, aside)))
    const kept = stub === undefined ? "" : ` What it had written is in ${aside}.`
    notes.push(`Claude Code had saved no message of this session, so it starts empty.${kept}`)
  }
  const resumes = session.resume !== null && !neverSaved

  let checkpoint: Checkpoint = { folder, mark, reply: null, grants: grantsOf(session) }
  let compacted = false
  const record = (change: Partial<Checkpoint>, sessionId = place.sessionId) => {
    const next = { ...checkpoint, ...change }
    if (sessionId === place.sessionId && Equal.equals(next, checkpoint)) return
    checkpoint = next
    place = { ...place, sessionId }
    emit({ _tag: "Changed", nativeSessionId: sessionId, checkpoint })
  }
  // The mark moves only while the old one holds. Otherwise a transcript that was cut under a live agent would pass.
  const advance = Effect.gen(function* () {
    if (checkpoint.mark !== null && !compacted) {
      yield* Transcript.find(place, checkpoint.mark)
      yield* addedOutside(place, checkpoint.mark)
    }
    record({ mark: (yield* Transcript.lastMessage(place)) ?? checkpoint.mark })
    compacted = false
  })

  return {
    argument: `${resumes ? "--resume" : "--session-id"}=${place.sessionId}`,
    resumes,
    notes,
    checkpoint: () => checkpoint,
    sessionId: () => place.sessionId,
    worktree: Effect.suspend(() => Transcript.worktree(place)),
    moveTo: (sessionId) => {
      if (sessionId !== place.sessionId) record({ mark: null, reply: null }, sessionId)
    },
    grant: (grants) => record({ grants }),
    compacted: () => {
      compacted = true
      record({ reply: null })
    },
    answered: (uuid) => {
      const mark = { uuid, offset: 0 }
      if (checkpoint.mark === null) attempt(Effect.map(Transcript.find(place, mark), () => record({ mark })))
    },
    advance: (reply) => {
      if (reply !== undefined) record({ reply })
      attempt(advance)
    },
    confirm: Effect.gen(function* () {
      yield* findReply(place, checkpoint)
      yield* advance
      if (checkpoint.mark === null) return "the session has no history yet"
      yield* Transcript.verify(place, checkpoint.mark)
      return "the last message is in the transcript"
    }),
  }
})
