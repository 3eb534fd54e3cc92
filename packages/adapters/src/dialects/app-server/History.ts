/** Whether Codex's history holds all that the thread has seen, and what a user gives up by accepting one that does not. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { type Adapter, AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Checkpoint from "./Checkpoint.ts"
import { home } from "../../agents/codex/Identity.ts"
import * as Rollout from "../../agents/codex/Rollout.ts"

/** Whether another process holds the session, Codex itself says at the resume. */
export const check: NonNullable<Adapter["checkHistory"]> = Effect.fnUntraced(function* (session) {
  const checkpoint = yield* Checkpoint.of(session)
  if (checkpoint !== undefined) yield* Rollout.checkUnlessCompressed(checkpoint.rollout)
})

export const accept: NonNullable<Adapter["accept"]> = Effect.fnUntraced(function* (session, env) {
  if (yield* Effect.isSuccess(check(session))) return undefined
  const folder = home(env, session.cwd)
  const path = session.resume === null ? null : yield* Rollout.find(folder, session.resume)
  if (path === undefined) {
    return yield* new AdapterError({ kind: "history", message: `Codex has no history of the session in ${folder}` })
  }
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

/** After a failed write, as on a full disk, Codex keeps the lines in memory and tries again when it next has one to add. */
export const UNSAVED = "Codex has not saved the last turn; it tries again with the next message"

/** Codex may announce the end of a turn a moment before it has written it. */
export const WRITE_GRACE = { times: 10, schedule: Schedule.spaced(50) }

export const probe = (mark: Rollout.Mark): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.match(Effect.retry(Rollout.check(mark), WRITE_GRACE), {
    onSuccess: () => [],
    onFailure: () => [{ kind: "unsaved", detail: UNSAVED }],
  })
