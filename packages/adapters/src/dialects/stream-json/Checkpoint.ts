/** What a thread remembers of its session while no agent holds it, and the checks of it that need no agent. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { type Adapter, AdapterError, type Session } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import { configFolder } from "../../agents/claude/Identity.ts"
import * as Resumption from "../../agents/claude/Resumption.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"

const Checkpoint = Schema.Struct({
  /** The first release wrote none. */
  version: Schema.optionalKey(Schema.Literal(1)),
  folder: Schema.String,
  mark: Schema.NullOr(Transcript.Mark),
  /** The model with which the last turn ended. */
  model: Schema.optionalKey(Schema.String),
  ...Resumption.Expected.fields,
})
export type Checkpoint = typeof Checkpoint.Type
const isCheckpoint = Schema.is(Checkpoint)

export const make = (folder: string, mark: Transcript.Mark | null): Checkpoint => ({
  version: 1,
  folder,
  mark,
  ...Resumption.nothing,
})

/** Gives nothing for a thread that has no checkpoint yet, and refuses one that does not decode. */
export const read = ({ checkpoint }: Session): Effect.Effect<Checkpoint | undefined, AdapterError> => {
  if (checkpoint === null) return Effect.undefined
  if (isCheckpoint(checkpoint)) return Effect.succeed(checkpoint)
  return new AdapterError({ kind: "history", message: "its checkpoint cannot be read" })
}

export const atLastTurn = ({ checkpoint }: Session): Pick<Checkpoint, "mode" | "model"> =>
  isCheckpoint(checkpoint) ? Struct.pick(checkpoint, ["mode", "model"]) : {}

const OURS = "746f7270"

/**
 * Claude Code silently drops a message whose uuid it has seen, so each gets a new one, whatever the thread calls it. The
 * fixed ending tells Torpor's prompts from others in the transcript.
 */
export const promptUuid = (): string => crypto.randomUUID().slice(0, -OURS.length) + OURS

/** How many prompts others have sent since the mark. */
export const countOutside = (place: Transcript.Place, mark: Transcript.Mark): Effect.Effect<number, AdapterError> =>
  Effect.map(Transcript.promptsAfter(place, mark), (uuids) => uuids.filter((uuid) => !uuid.endsWith(OURS)).length)

/** Fails if others have forked the conversation before the mark. */
export const checkLine = (place: Transcript.Place, mark: Transcript.Mark): Effect.Effect<void, AdapterError> =>
  Effect.flatMap(countOutside(place, mark), (count) => (count > 0 ? Transcript.descends(place, mark) : Effect.void))

/** Looks in the sender's config folder or, after a crash, in the recorded one. */
export const check: (session: Session, env?: Env) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (session, env) {
    const { cwd, resume } = session
    const known = yield* read(session)
    if (resume === null) return
    // `--resume` would take anything else for a title or a path.
    if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(resume)) {
      return yield* new AdapterError({ kind: "history", message: `"${resume}" is no Claude Code session id` })
    }
    const folder = env === undefined ? known?.folder : configFolder(env, cwd)
    if (folder === undefined) return
    const place = { folder, cwd, sessionId: resume }
    yield* Transcript.check(place, known?.mark ?? null)
    yield* Resumption.checkSaved(place, known ?? Resumption.nothing)
    if (env === undefined) return
    if (known?.mark) yield* checkLine(place, known.mark)
    yield* Resumption.checkWorktree(place, known ?? Resumption.nothing)
  },
)

export const accept: Adapter["accept"] = Effect.fnUntraced(function* ({ checkpoint, cwd, resume }, env) {
  const known = isCheckpoint(checkpoint) ? checkpoint : undefined
  const isUnreadable = checkpoint !== null && known === undefined
  const place = { folder: configFolder(env, cwd), cwd, sessionId: resume ?? "" }
  const last = resume === null ? null : yield* Transcript.lastMessage(place)
  // With no checkpoint, a session that has lost all its messages is still refused as it opens.
  if (last === null) return isUnreadable ? { checkpoint: null, note: Resumption.UNREADABLE } : undefined

  const { expected, notes } = yield* Resumption.accept(place, known ?? Resumption.nothing)
  const mark = known?.mark ?? null
  const damage = yield* Resumption.damageFrom(
    mark === null ? Effect.void : Effect.andThen(Transcript.holds(place, mark), checkLine(place, mark)),
  )
  const all = new Set([...(isUnreadable ? [Resumption.UNREADABLE] : []), ...notes])
  if (damage !== undefined) all.add(Resumption.shorterHistory(damage))
  if (all.size === 0) return undefined
  const kept = (damage === undefined && mark) || (yield* Transcript.lastMessage(place))
  return { checkpoint: { ...expected, version: 1, folder: place.folder, mark: kept }, note: [...all].join(" ") }
})
