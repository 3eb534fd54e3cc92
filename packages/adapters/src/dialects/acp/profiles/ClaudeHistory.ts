/** What claude-agent-acp's checkpoint holds besides the mark. */
import * as Effect from "effect/Effect"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import { decode, UNREADABLE } from "../../../agents/HistoryFiles.ts"
import { configFolder } from "../../../agents/claude/Identity.ts"
import * as Resumption from "../../../agents/claude/Resumption.ts"
import type { Checkpoint } from "../Checkpoint.ts"
import type { Profile } from "../Profile.ts"

export const expectedOf = ({ own }: Checkpoint): Effect.Effect<Resumption.Expected, AdapterError> =>
  decode(Resumption.Expected, own ?? Resumption.nothing)

export const check: Profile["check"] = Effect.fnUntraced(function* ({ cwd, resume }, checkpoint, env) {
  const expected = yield* expectedOf(checkpoint)
  const folder = env === undefined ? checkpoint.saved?.folder : configFolder(env, cwd)
  if (resume === null || folder === undefined) return
  const place = { folder, cwd, sessionId: resume }
  yield* Resumption.checkSaved(place, expected)
  if (env !== undefined) yield* Resumption.checkWorktree(place, expected)
})

export const accept: Profile["accept"] = Effect.fnUntraced(function* ({ cwd, resume }, checkpoint, env) {
  if (resume === null) return undefined
  const known = yield* Effect.orElseSucceed(expectedOf(checkpoint), () => undefined)
  const place = { folder: configFolder(env, cwd), cwd, sessionId: resume }
  const { expected, notes } = yield* Resumption.accept(place, known ?? Resumption.nothing)
  const note = (known === undefined ? [UNREADABLE, ...notes] : notes).join(" ")
  return note === "" ? undefined : { checkpoint: { ...checkpoint, own: expected, isMirror: false }, note }
})
