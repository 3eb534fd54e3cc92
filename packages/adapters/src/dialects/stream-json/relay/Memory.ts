/** All that the drop-in knows besides the thread's record. It may hold credentials, and is never on disk. */
import * as Schema from "effect/Schema"
import type * as Types from "effect/Types"
import { Env } from "@torpor/core/model/Thread"
import * as Handshake from "@torpor/core/relay/Handshake"
import * as Session from "@torpor/core/relay/Session"
import { Fields } from "@torpor/core/wire/Fields"

/** A permission that holds for the session only, under the key that it has in the `permissions` of Claude Code's settings. */
export const Rule = Schema.Struct({
  list: Schema.Literals(["allow", "deny", "ask", "additionalDirectories"]),
  value: Schema.String,
})
export type Rule = typeof Rule.Type

/** What a Claude Code process holds in memory, and the drop-in carries over to the next one. */
const Carried = Schema.Struct({
  /** The client's session. Another client may move the thread to a new one. */
  sessionId: Schema.String,
  /** Whether the client's own start is over, so that each later one is a wake. */
  hasStarted: Schema.Boolean,
  /** The client's permission mode, and the one before it. Another client may give the thread a wider one. */
  mode: Schema.optional(Schema.String),
  previousMode: Schema.optional(Schema.String),
  /** Whether it began in the mode `bypassPermissions`, which lets it return to that. */
  mayBypass: Schema.Boolean,
  /** The sum of the client's `apply_flag_settings`, and of its `update_environment_variables`. */
  flagSettings: Fields,
  variables: Env,
  rules: Schema.Array(Rule),
  spentUsd: Schema.Number,
  /** How many results the client has had, and whether the last one was an error. */
  results: Schema.Int,
  hasFailed: Schema.Boolean,
  /** The reads to make before an unload, by their JSON, each with its last answer. */
  reads: Schema.Record(Schema.String, Schema.NullOr(Fields)),
})
export type Carried = Types.Mutable<typeof Carried.Type>

export const atStart = (sessionId: string): Carried => ({
  sessionId,
  hasStarted: false,
  mayBypass: false,
  flagSettings: {},
  variables: {},
  rules: [],
  spentUsd: 0,
  results: 0,
  hasFailed: false,
  reads: {},
})

export const Memory = Schema.Struct({ session: Session.Memory, handshake: Handshake.Memory, carried: Carried })
export type Memory = typeof Memory.Type
