/** Whether Codex's history holds all that the thread has seen, and what a user gives up by accepting one that does not. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Adapter, AdapterError } from "@torpor/core/adapter/Adapter"
import { damaged, readCheckpoint } from "../../agents/HistoryFiles.ts"
import { home } from "../../agents/codex/Identity.ts"
import * as Rollout from "../../agents/codex/Rollout.ts"
import { Grant } from "./Settings.ts"

/** What the adapter keeps of a thread between connections. The first release wrote no version. */
export const Checkpoint = Schema.Struct({
  version: Schema.optionalKey(Schema.Literal(1)),
  rollout: Rollout.Mark,
  grant: Grant,
})
export type Checkpoint = typeof Checkpoint.Type

/** Whether another process holds the session, Codex itself says at the resume. */
export const check: NonNullable<Adapter["checkHistory"]> = Effect.fnUntraced(function* (session) {
  const checkpoint = yield* readCheckpoint(Checkpoint, session.checkpoint)
  if (checkpoint !== undefined) yield* Rollout.checkUnlessCompressed(checkpoint.rollout)
})

/** The mark of a session that Codex has opened at `path`, and how many turns ended since `kept`. Only now is a compressed rollout readable. */
export const afterOpening: (
  kept: Rollout.Mark | undefined,
  path: string,
) => Effect.Effect<{ readonly rollout: Rollout.Mark; readonly added: number }, AdapterError> = Effect.fnUntraced(
  function* (kept, path) {
    const added = kept === undefined ? [] : yield* Rollout.after(kept)
    const rollout = { path, turn: added[0] ?? kept?.turn ?? null }
    if (path !== kept?.path) yield* Rollout.check(rollout)
    return { rollout, added: added.length }
  },
)

export const accept: NonNullable<Adapter["accept"]> = Effect.fnUntraced(function* (session, env) {
  if (yield* Effect.isSuccess(check(session))) return undefined
  const folder = home(env, session.cwd)
  const path = session.resume === null ? null : yield* Rollout.find(folder, session.resume)
  if (path === undefined) return yield* damaged(`Codex has no history of the session in ${folder}`)
  const known = yield* Effect.orElseSucceed(readCheckpoint(Checkpoint, session.checkpoint), () => undefined)
  if (known === undefined || path === null) {
    const note =
      "The checkpoint could not be read. Codex's history, and its config's permissions, are taken as they are."
    return { checkpoint: null, note }
  }
  const moved = { ...known.rollout, path }
  if (yield* Effect.isSuccess(Rollout.checkUnlessCompressed(moved))) {
    return { checkpoint: { ...known, rollout: moved }, note: `Codex's history is now ${path}.` }
  }
  const { at, ...rollout } = yield* Rollout.mark(path)
  const missing = rollout.turn === null ? "every turn" : `the turns after the one that ended at ${at}`
  return {
    checkpoint: { ...known, rollout },
    note: `Codex's history is missing all or part of ${missing}. The model no longer knows what is missing.`,
  }
})
