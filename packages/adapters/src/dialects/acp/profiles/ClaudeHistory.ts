/** Claude Code's transcript, in the terms of an ACP profile. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Files from "../../../files/Files.ts"
import { configFolder } from "../../../agents/claude/Identity.ts"
import * as Resumption from "../../../agents/claude/Resumption.ts"
import * as Transcript from "../../../agents/claude/Transcript.ts"
import * as Checkpoint from "../Checkpoint.ts"
import type { Archive, Marked, Profile } from "../Profile.ts"

const decoding =
  <A>(schema: Schema.Codec<A, unknown>) =>
  (stored: unknown): Effect.Effect<A, AdapterError> =>
    Effect.mapError(Schema.decodeUnknownEffect(schema)(stored), () => Checkpoint.unreadable)

export const markOf = ({ mark }: Marked): Effect.Effect<Transcript.Mark, AdapterError> =>
  decoding(Transcript.Mark)(mark)

export const expectedOf = ({ own }: Checkpoint.Checkpoint): Effect.Effect<Resumption.Expected, AdapterError> =>
  decoding(Resumption.Expected)(own ?? Resumption.nothing)

export const archive: Archive = {
  folder: configFolder,
  mark: (place) =>
    Effect.map(Transcript.lastMessage(place), (mark) => {
      const file = Transcript.locate(place)
      if (mark === null || file === undefined) return undefined
      // The wrapper keeps a rewind beside the transcript, until a prompt has followed it.
      const rewind = Files.readText(join(file, "..", place.sessionId, "rewind.json"))
      return { file, mark, last: mark.uuid + Option.getOrElse(rewind, () => "") }
    }),
  // An explicit leaf is where Claude Code itself was rewound to.
  isBookkeeping: (row) => !/"uuid"|"explicit":true/.test(row),
  hasPromptAfter: (place) =>
    Effect.flatMap(markOf(place), (mark) =>
      Effect.map(Transcript.promptsAfter(place, mark), ({ length }) => length > 0),
    ),
  holds: (place) => Effect.flatMap(markOf(place), (mark) => Transcript.holds(place, mark)),
  check: Effect.fnUntraced(function* (place) {
    const mark = yield* markOf(place)
    yield* Transcript.check(place, mark)
    if ((yield* Transcript.promptsAfter(place, mark)).length > 0) yield* Transcript.descends(place, mark)
  }),
}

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
  const note = (known === undefined ? [Resumption.UNREADABLE, ...notes] : notes).join(" ")
  return note === "" ? undefined : { checkpoint: { ...checkpoint, own: expected, isMirror: false }, note }
})
