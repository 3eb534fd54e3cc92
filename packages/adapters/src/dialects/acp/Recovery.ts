/** What is checked of a session before a resume, and what `recover --accept` gives up. Neither needs an agent. */
import * as Effect from "effect/Effect"
import type { Adapter, AdapterError, Session } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import { type HistoryFiles, damaged, damageFrom, shorterHistory, UNREADABLE } from "../../agents/HistoryFiles.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as History from "./History.ts"
import type { Accepted, Profile } from "./Profile.ts"

/** A session whose file is unknown passes here, and is checked by its replay. */
const checkFile = Effect.fnUntraced(function* (
  files: HistoryFiles | undefined,
  { cwd, resume }: Session,
  { saved, isBehind }: Checkpoint.Checkpoint,
  env: Env | undefined,
) {
  if (files === undefined || saved === null || resume === null) return
  // The user may have moved the agent's folder, and said so with `recover --accept`.
  const folder = env === undefined ? saved.folder : files.folder(env, cwd)
  const place = { ...History.movedTo(folder, saved), cwd, sessionId: resume }
  yield* files.check(place)
  if (isBehind && (yield* files.mark(place))?.last === place.last) return yield* History.unsaved(place)
})

export const check = (profile: Profile): Adapter["checkHistory"] =>
  Effect.fnUntraced(function* (session, env) {
    const known = yield* Checkpoint.read(session.checkpoint)
    if (known === undefined) return
    if (known.unwritten && session.resume !== null) return yield* damaged(known.unwritten)
    yield* checkFile(profile.historyFiles, session, known, env)
    yield* profile.check?.(session, known, env) ?? Effect.void
  })

/** Marks the agent's file as it is now. A file that is gone leaves nothing to accept. */
const acceptFile: (
  files: HistoryFiles | undefined,
  session: Session,
  known: Checkpoint.Checkpoint,
  env: Env,
) => Effect.Effect<Accepted | undefined, AdapterError> = Effect.fnUntraced(function* (files, session, known, env) {
  const { cwd, resume } = session
  const damage = yield* damageFrom(checkFile(files, session, known, env))
  if (files === undefined || resume === null || damage === undefined) return undefined
  const folder = files.folder(env, cwd)
  const found = yield* files.mark({ folder, cwd, sessionId: resume })
  if (found === undefined) return undefined
  const saved = { folder, ...found }
  return shortened({ ...known, saved, isBehind: false, closedSize: null }, damage)
})

export const shortened = (known: Checkpoint.Checkpoint, missing: string): Accepted => ({
  checkpoint: { ...known, reply: [], isMirror: false },
  note: shorterHistory(missing),
})

const ONLY_REPLAY = "The agent's history is taken as the agent replays it, even if that is shorter."

export const accept = (profile: Profile): Adapter["accept"] =>
  Effect.fnUntraced(function* (session, env) {
    if (session.checkpoint === null) return undefined
    const known = Checkpoint.from(session.checkpoint)
    if (known === undefined) {
      return { checkpoint: { ...Checkpoint.empty, answered: session.resume !== null }, note: UNREADABLE }
    }
    let checkpoint = known
    const notes: Array<string> = []
    const take = (accepted: Accepted | undefined) => {
      if (accepted === undefined) return
      checkpoint = accepted.checkpoint
      notes.push(accepted.note)
    }
    take(yield* profile.accept?.(session, checkpoint, env) ?? Effect.undefined)
    if (checkpoint.unwritten) take(shortened({ ...checkpoint, unwritten: null, isBehind: false }, checkpoint.unwritten))
    take(yield* acceptFile(profile.historyFiles, session, checkpoint, env))
    if (checkpoint.reply.length > 0 && checkpoint.saved === null) {
      take({ checkpoint: { ...checkpoint, mayBeShorter: true }, note: ONLY_REPLAY })
    }
    return notes.length === 0 ? undefined : { checkpoint, note: notes.join(" ") }
  })
