import * as Schema from "effect/Schema"

/** A pid alone can be reused; with its start time it names one process. */
export const ProcessId = Schema.Struct({ pid: Schema.Int, start: Schema.Number })
export type ProcessId = typeof ProcessId.Type

/** What is stored so that any host, even after a crash, can tell which processes belong to a connection. */
export const Lineage = Schema.Struct({
  marker: Schema.String,
  /** The marker of the wrapper that starts this connection's processes, if one does. */
  wrapper: Schema.optionalKey(Schema.String),
  bootId: Schema.String,
  machine: Schema.optionalKey(Schema.String),
  /** Nothing that started before this time is ours. Times are on the process table's clock. */
  since: Schema.Number,
  /** When the first turn began. */
  firstTurn: Schema.NullOr(Schema.Number),
  /** Those that were seen before the first turn, and that started too near to it for the clock to show that. */
  early: Schema.optionalKey(Schema.Array(ProcessId)),
  /** The spans of time in which a server may have been used, in order. Without it, all the time since the first turn. */
  uses: Schema.optionalKey(Schema.Array(Schema.Struct({ from: Schema.Number, to: Schema.NullOr(Schema.Number) }))),
  /** The spans of its finished turns, in order. They are kept only where the system hides environments. */
  turns: Schema.optionalKey(Schema.Array(Schema.Struct({ from: Schema.Number, to: Schema.Number }))),
  /** Whether the agent's shell commands leave its process group. */
  commandsLeaveGroup: Schema.optionalKey(Schema.Boolean),
  /** The agent's process group, and the processes that are the agent itself. */
  group: Schema.NullOr(Schema.Int),
  agents: Schema.Array(ProcessId),
  /** An agent that holds this connection's session among others, and outlives it. It is `null` once it has closed the session. */
  sharedAgent: Schema.optionalKey(Schema.NullOr(ProcessId)),
  /** The servers that the adapter has named. */
  servers: Schema.optionalKey(Schema.Array(ProcessId)),
  /** What the last census found. These stay owned when they lose their parent and have no mark. */
  helpers: Schema.Array(ProcessId),
  others: Schema.Array(ProcessId),
})
export type Lineage = typeof Lineage.Type
