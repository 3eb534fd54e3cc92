import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Session } from "@torpor/core/adapter/Adapter"
import { Mark } from "./Rollout.ts"
import { Grant } from "./Settings.ts"

/** What the adapter keeps of a thread between connections. `always` holds digests, since a command may hold a secret. */
export const Checkpoint = Schema.Struct({ rollout: Mark, grant: Grant, always: Schema.Array(Schema.String) })
export type Checkpoint = typeof Checkpoint.Type

/** Absent until Torpor has opened the session once. */
export const of = ({ checkpoint }: Session): Checkpoint | undefined =>
  Option.getOrUndefined(Schema.decodeUnknownOption(Checkpoint)(checkpoint))
