/** What a thread remembers of its ACP session while no agent holds it. */
import { statSync } from "node:fs"
import type * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import { readCheckpoint } from "../../agents/HistoryFiles.ts"
import { Controls } from "./Controls.ts"
import { Timer } from "./Timers.ts"

/** The agent's own file of the session, a place in it that must still be there, and the name of its last message. */
const Saved = Schema.Struct({ folder: Schema.String, file: Schema.String, mark: Schema.Unknown, last: Schema.String })
export type Saved = typeof Saved.Type

export const Checkpoint = Schema.Struct({
  /** The first release wrote none, and none of the optional fields. */
  version: Schema.optionalKey(Schema.Literal(1)),
  saved: Schema.NullOr(Saved),
  /** Whether a turn has ended that the file does not show yet. */
  isBehind: Schema.Boolean,
  /** Whether the agent has ever answered in this session, so that it must have a history. */
  answered: Schema.Boolean,
  /** The start and the end of its last reply. Where no file is known, a replay must hold one of them. */
  reply: Schema.Array(Schema.String),
  /** The ids that a version 2 agent gave its latest prompts. One that comes again was a repeat, and starts no turn. */
  prompts: Schema.Array(Schema.String),
  controls: Controls,
  timers: Schema.Array(Timer),
  /** The dialect that the agent last spoke, and whether the store shows the whole conversation in it, up to the mark. */
  dialect: Schema.String,
  isMirror: Schema.Boolean,
  /** The size of the agent's file at a clean close. */
  closedSize: Schema.NullOr(Schema.Number),
  /** Set by `recover --accept`, until the next resume: the agent's replay may lack the last reply. */
  mayBeShorter: Schema.optionalKey(Schema.Boolean),
  /** Set once the agent has said that it could not write its history: what is missing. */
  unwritten: Schema.optionalKey(Schema.NullOr(Schema.String)),
  /** What the agent's profile keeps for itself, as JSON. */
  own: Schema.optionalKey(Schema.Unknown),
})
export type Checkpoint = typeof Checkpoint.Type

export const empty: Checkpoint = {
  version: 1,
  saved: null,
  isBehind: false,
  answered: false,
  reply: [],
  prompts: [],
  controls: {},
  timers: [],
  dialect: "",
  isMirror: false,
  closedSize: null,
}

const isCheckpoint = Schema.is(Checkpoint)

export const from = (stored: unknown): Checkpoint | undefined => (isCheckpoint(stored) ? stored : undefined)

export const read = (stored: unknown): Effect.Effect<Checkpoint | undefined, AdapterError> =>
  readCheckpoint(Checkpoint, stored)

const sizeOf = Option.liftThrowable((file: string) => statSync(file).size)

/** The size of the session's file now. A session that has none yet has the size 0. */
export const size = ({ saved, answered }: Checkpoint): number | undefined =>
  saved !== null ? Option.getOrUndefined(sizeOf(saved.file)) : answered ? undefined : 0
