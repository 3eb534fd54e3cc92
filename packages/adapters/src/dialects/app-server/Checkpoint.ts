import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AdapterError, type Session } from "@torpor/core/adapter/Adapter"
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

const decode = Schema.decodeUnknownEffect(Checkpoint)

const unreadable = () => new AdapterError({ kind: "history", message: "its checkpoint cannot be read" })

/** Absent until Torpor has opened the session once. */
export const of = ({ checkpoint }: Session): Effect.Effect<Checkpoint | undefined, AdapterError> =>
  checkpoint === null ? Effect.undefined : Effect.mapError(decode(checkpoint), unreadable)
