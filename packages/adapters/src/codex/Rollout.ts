/** Codex's history on disk: one file of JSON lines for each thread. Codex resumes a shortened one without a word. */
import { open, readdir } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { AdapterError } from "@torpor/core/adapter/Adapter"

/** Where a thread's rollout is, and the last turn that is known to have ended in it. */
export const Mark = Schema.Struct({ path: Schema.String, turn: Schema.NullOr(Schema.String) })
export type Mark = typeof Mark.Type

const decodeEnding = Schema.decodeOption(
  Schema.fromJsonString(
    Schema.Struct({
      payload: Schema.Struct({ type: Schema.Literals(["task_complete", "turn_aborted"]), turn_id: Schema.String }),
    }),
  ),
)

const unreadable = (error: unknown) =>
  new AdapterError({ kind: "history", message: `Codex's history cannot be read (${String(error)})` })

/** The ids of the turns that ended, oldest first. A rollout can be large, so it is never held whole. */
const endedTurns = (path: string): Stream.Stream<string, AdapterError> =>
  Effect.acquireRelease(Effect.tryPromise({ try: () => open(path), catch: unreadable }), (file) =>
    Effect.promise(() => file.close()),
  ).pipe(
    Effect.map((file) => Stream.fromAsyncIterable(file.readLines(), unreadable)),
    Stream.unwrap,
    Stream.filter((line) => /"task_complete"|"turn_aborted"/.test(line)),
    Stream.flatMap((line) => Stream.fromIterable(Option.toArray(decodeEnding(line)))),
    Stream.map(({ payload }) => payload.turn_id),
  )

/** Confirms that the marked turn is in the rollout, to its end. Compaction and later turns only add lines. */
export const check: (mark: Mark) => Effect.Effect<string, AdapterError> = Effect.fnUntraced(function* ({ path, turn }) {
  if (turn === null) return "no turn has ended yet"
  const found = yield* Stream.runHead(Stream.filter(endedTurns(path), (id) => id === turn))
  if (Option.isSome(found)) return "the last turn is in Codex's history"
  return yield* new AdapterError({ kind: "history", message: `the last turn is missing from ${path}` })
})

/** Marks the rollout as it is now, for a client that is not told the ids of turns. */
export const mark = (path: string): Effect.Effect<Mark, AdapterError> =>
  Effect.map(Stream.runLast(endedTurns(path)), (turn) => ({ path, turn: Option.getOrNull(turn) }))

/** The rollout of a thread under Codex's home folder, for a client that is not told its path. */
export const find: (home: string, threadId: string) => Effect.Effect<string, AdapterError> = Effect.fnUntraced(
  function* (home, threadId) {
    const folder = join(home, "sessions")
    const files = yield* Effect.tryPromise({ try: () => readdir(folder, { recursive: true }), catch: unreadable })
    const file = files.find((name) => name.endsWith(`-${threadId}.jsonl`))
    if (file !== undefined) return join(folder, file)
    return yield* new AdapterError({ kind: "history", message: `${folder} has no history of the session ${threadId}` })
  },
)
