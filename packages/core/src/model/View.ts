import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { Blocker } from "./Blocker.ts"
import { Request } from "./Event.ts"
import { Thread } from "./Thread.ts"

export const Mode = Schema.Literals(["off", "observe", "enforce"])
export type Mode = typeof Mode.Type

export const HostKind = Schema.Literals(["daemon", "editor", "embedded"])
export type HostKind = typeof HostKind.Type

/** What only the owning host knows of a thread, from a fresh probe. */
export const Inspection = Schema.Struct({
  blockers: Schema.Array(Blocker),
  /** The approvals and questions that wait for an answer. */
  requests: Schema.Array(Request),
  /** The trigger under which the policy has found it safe to unload. In `observe` mode it stays all the same. */
  candidate: Schema.NullOr(Schema.Literals(["timeout", "cap", "budget"])),
})
export type Inspection = typeof Inspection.Type

export const shownFields = [
  "id",
  "name",
  "agent",
  "state",
  "generation",
  "nativeSessionId",
  "cwd",
  "requested",
  "accepted",
  "rules",
  "pinned",
  "createdAt",
  "activeAt",
] as const

/** A thread as `ps` and `why` show it. */
export const ThreadView = Schema.Struct({
  ...Struct.pick(Thread.fields, shownFields),
  ...Inspection.fields,
  /** Settings that were passed to an agent that cannot report them. */
  unverified: Schema.Array(Schema.String),
  hostPid: Schema.NullOr(Schema.Int),
  hostKind: Schema.NullOr(HostKind),
  /** Every live process, those that an earlier connection left running included. */
  pids: Schema.Array(Schema.Int),
  processes: Schema.Array(
    Schema.Struct({
      pid: Schema.Int,
      name: Schema.String,
      role: Schema.Literals(["agent", "helper", "job", "detached"]),
      memoryBytes: Schema.Number,
    }),
  ),
  /** Proportional memory. Threads that share a process each carry an equal part of it. */
  memoryBytes: Schema.Number,
})
export type ThreadView = typeof ThreadView.Type

export const HostView = Schema.Struct({
  pid: Schema.Int,
  kind: HostKind,
  mode: Mode,
  pressure: Schema.Literals(["normal", "soft", "hard", "critical", "unknown"]),
  connections: Schema.Int,
  /** Started agents that wait for a wake, and belong to no thread. */
  spares: Schema.Array(Schema.Struct({ agent: Schema.String, cwd: Schema.String, pids: Schema.Array(Schema.Int) })),
  /** Callbacks of an old generation that were dropped. */
  staleCallbacks: Schema.Int,
  /** With a budget: the limit, the last measurement, and why the host is still over it, if it is. */
  budget: Schema.NullOr(
    Schema.Struct({ limitBytes: Schema.Number, usedBytes: Schema.Number, overBecause: Schema.NullOr(Schema.String) }),
  ),
})
export type HostView = typeof HostView.Type

/** One of a host's agent processes, as the cap and the budget of other hosts count it. */
export const Usage = Schema.Struct({
  /** How many threads it holds. A spare holds none. */
  threads: Schema.Int,
  activeAt: Schema.Number,
  /** `safe` is what the latest probe found, `unprobed` may well be, and the host's policy cannot unload one that `stays`. */
  standing: Schema.Literals(["safe", "unprobed", "stays"]),
  /** Zero unless it was weighed. */
  bytes: Schema.Number,
})
export type Usage = typeof Usage.Type

/** Three different counts, each exact, over all hosts. */
export const Totals = Schema.Struct({
  threads: Schema.Int,
  connections: Schema.Int,
  processes: Schema.Int,
  memoryBytes: Schema.Number,
})
export type Totals = typeof Totals.Type
