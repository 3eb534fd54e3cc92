/** Whether Codex's history holds all that the thread has seen, and what a user gives up by accepting one that does not. */
import * as Effect from "effect/Effect"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { damaged } from "../../agents/HistoryFiles.ts"
import { home } from "../../agents/codex/Identity.ts"
import * as Rollout from "../../agents/codex/Rollout.ts"
import * as Checkpoint from "./Checkpoint.ts"

/** Whether another process holds the session, Codex itself says at the resume. */
export const check: NonNullable<Adapter["checkHistory"]> = Effect.fnUntraced(function* (session) {
  const checkpoint = yield* Checkpoint.of(session)
  if (checkpoint !== undefined) yield* Rollout.checkUnlessCompressed(checkpoint.rollout)
})

export const accept: NonNullable<Adapter["accept"]> = Effect.fnUntraced(function* (session, env) {
  if (yield* Effect.isSuccess(check(session))) return undefined
  const folder = home(env, session.cwd)
  const path = session.resume === null ? null : yield* Rollout.find(folder, session.resume)
  if (path === undefined) return yield* damaged(`Codex has no history of the session in ${folder}`)
  const known = yield* Effect.orElseSucceed(Checkpoint.of(session), () => undefined)
  if (known === undefined || path === null) {
    const note =
      "The checkpoint could not be read. Codex's history, and its config's permissions, are taken as they are."
    return { checkpoint: null, note }
  }
  const moved = { ...known.rollout, path }
  if (yield* Effect.isSuccess(Rollout.checkUnlessCompressed(moved))) {
    return { checkpoint: { ...known, rollout: moved }, note: `Codex's history is now ${path}.` }
  }
  const last = yield* Rollout.lastEnding(path)
  const missing = last === undefined ? "every turn" : `the turns after the one that ended at ${last.at}`
  return {
    checkpoint: { ...known, rollout: { path, turn: last?.turn ?? null } },
    note: `Codex's history is missing all or part of ${missing}. The model no longer knows what is missing.`,
  }
})

export const probe = (mark: Rollout.Mark): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.match(Effect.retry(Rollout.check(mark), Rollout.WRITE_GRACE), {
    onSuccess: () => [],
    onFailure: () => [{ kind: "unsaved", detail: Rollout.UNSAVED }],
  })
