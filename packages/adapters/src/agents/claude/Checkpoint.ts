/** What a thread remembers of its session while no agent holds it, and the checks of it that need no agent. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Adapter, AdapterError, Session } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as HistoryFiles from "../HistoryFiles.ts"
import { configFolder } from "./Identity.ts"
import * as Resumption from "./Resumption.ts"
import * as Transcript from "./Transcript.ts"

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

export const read = ({ checkpoint }: Session): Effect.Effect<Checkpoint | undefined, AdapterError> =>
  HistoryFiles.readCheckpoint(Checkpoint, checkpoint)

export const atLastTurn = ({ checkpoint }: Session): Pick<Checkpoint, "mode" | "model"> =>
  isCheckpoint(checkpoint) ? Struct.pick(checkpoint, ["mode", "model"]) : {}

/** Looks in the sender's config folder or, after a crash, in the recorded one. */
export const check: (session: Session, env?: Env) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (session, env) {
    const { cwd, resume } = session
    const known = yield* read(session)
    if (resume === null) return
    if (!Transcript.isSessionId(resume)) return yield* HistoryFiles.damaged(`"${resume}" is no Claude Code session id`)
    const folder = env === undefined ? known?.folder : configFolder(env, cwd)
    if (folder === undefined) return
    const place = { folder, cwd, sessionId: resume }
    yield* Transcript.check(place, known?.mark ?? null)
    yield* Resumption.checkSaved(place, known ?? Resumption.nothing)
    if (env === undefined) return
    if (known?.mark) yield* Transcript.hasNoFork(place, known.mark)
    yield* Resumption.checkWorktree(place, known ?? Resumption.nothing)
  },
)

export const accept: Adapter["accept"] = Effect.fnUntraced(function* ({ checkpoint, cwd, resume }, env) {
  const known = isCheckpoint(checkpoint) ? checkpoint : undefined
  const isUnreadable = checkpoint !== null && known === undefined
  const place = { folder: configFolder(env, cwd), cwd, sessionId: resume ?? "" }
  const last = resume === null ? null : yield* Transcript.lastMessage(place)
  // With no checkpoint, a session that has lost all its messages is still refused as it opens.
  if (last === null) return isUnreadable ? { checkpoint: null, note: HistoryFiles.UNREADABLE } : undefined

  const { expected, notes } = yield* Resumption.accept(place, known ?? Resumption.nothing)
  const mark = known?.mark ?? null
  const damage = yield* HistoryFiles.damageFrom(
    mark === null ? Effect.void : Effect.andThen(Transcript.holds(place, mark), Transcript.hasNoFork(place, mark)),
  )
  const all = new Set([...(isUnreadable ? [HistoryFiles.UNREADABLE] : []), ...notes])
  if (damage !== undefined) all.add(HistoryFiles.shorterHistory(damage))
  if (all.size === 0) return undefined
  const kept = (damage === undefined && mark) || (yield* Transcript.lastMessage(place))
  return { checkpoint: { ...expected, version: 1, folder: place.folder, mark: kept }, note: [...all].join(" ") }
})
