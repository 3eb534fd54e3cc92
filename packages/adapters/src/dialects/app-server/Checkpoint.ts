import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AdapterError, Session } from "@torpor/core/adapter/Adapter"
import { readCheckpoint } from "../../agents/HistoryFiles.ts"
import { Mark } from "../../agents/codex/Rollout.ts"
import { Grant } from "./Settings.ts"

export const VERSION = 1

/** What the adapter keeps of a thread between connections. The first release wrote no version. */
export const Checkpoint = Schema.Struct({
  version: Schema.optionalKey(Schema.Literal(VERSION)),
  rollout: Mark,
  grant: Grant,
})
export type Checkpoint = typeof Checkpoint.Type

/** Absent until Torpor has opened the session once. */
export const of = ({ checkpoint }: Session): Effect.Effect<Checkpoint | undefined, AdapterError> =>
  readCheckpoint(Checkpoint, checkpoint)
