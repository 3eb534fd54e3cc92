import * as Schema from "effect/Schema"
import { Lineage } from "./Lineage.ts"

export const ThreadId = Schema.String.pipe(Schema.brand("ThreadId"))
export type ThreadId = typeof ThreadId.Type

export const State = Schema.Literals(["unloaded", "loading", "busy", "idle", "unloading", "quarantined"])
export type State = typeof State.Type

const Setting = Schema.optionalKey(Schema.String.check(Schema.isBetweenLength(1, 512)))

/** Values are the agent's own words. An absent one is left to the agent. */
export const Settings = Schema.Struct({ model: Setting, thinking: Setting, permissionMode: Setting })
export type Settings = typeof Settings.Type

export const settingNames = ["model", "thinking", "permissionMode"] as const

/** Environment variables. They may hold credentials, so they stay in memory. */
export const Env = Schema.Record(Schema.String, Schema.String)
export type Env = typeof Env.Type

/** Where requests go and as whom: endpoint, provider, config folder, account. It holds no secret. */
export const Identity = Schema.Record(Schema.String, Schema.String)
export type Identity = typeof Identity.Type

/** Something that the user has allowed with "always". `id` is in the adapter's own terms, and `label` is for people. */
export const Rule = Schema.Struct({ id: Schema.String, label: Schema.String })
export type Rule = typeof Rule.Type

/** What the model relies on that no resume brings back, each with the generation of the connection that has it. */
export const Reliance = Schema.Struct({
  /** By subject, the sentence that the model gets once that connection is over. */
  state: Schema.Record(Schema.String, Schema.Struct({ generation: Schema.Int, ifLost: Schema.String })),
  /** By path, the files that it has seen, each with its size and time of change when it last knew them. */
  files: Schema.Record(Schema.String, Schema.Struct({ generation: Schema.Int, stamp: Schema.String })),
})
export type Reliance = typeof Reliance.Type

/** What a connection closed for. `stale` is an agent that a message could not go to as it was, and that was resumed. */
export const CloseReason = Schema.Literals([
  "timeout",
  "cap",
  "budget",
  "manual",
  "shutdown",
  "refused",
  "crash",
  "recover",
  "stale",
])
export type CloseReason = typeof CloseReason.Type

/** The durable conversation, as it is stored. Times are epoch milliseconds. */
export const Thread = Schema.Struct({
  id: ThreadId,
  name: Schema.String,
  agent: Schema.String,
  /** Set while a drop-in has it under another agent of the family: the one that it began with, and that `send` uses. */
  firstAgent: Schema.NullOr(Schema.String),
  cwd: Schema.String,
  /** Whether this is the thread that its folder gets when none is named. */
  ofFolder: Schema.Boolean,
  /** The session id that an editor knows it by. It stays when the native one changes. */
  editorId: Schema.NullOr(Schema.String),
  state: State,
  generation: Schema.Int,
  /** The id of the host that holds it. */
  owner: Schema.NullOr(Schema.String),
  nativeSessionId: Schema.NullOr(Schema.String),
  /** Whether the native session has been sent a message. Until then there is nothing to resume. */
  prompted: Schema.Boolean,
  /** The adapter's own record of the session, such as the last message it saw. It holds no secret. */
  checkpoint: Schema.Unknown,
  /** A setting that is requested and not accepted was passed to the agent, which cannot report it. */
  requested: Settings,
  accepted: Settings,
  /** The settings for which the last resume was refused. `recover --accept` adopts exactly these. */
  offered: Settings,
  /** The permission mode before the present one. Some agents go back to it by themselves, as when they leave plan mode. */
  previousMode: Schema.NullOr(Schema.String),
  identity: Schema.NullOr(Identity),
  rules: Schema.Array(Rule),
  reliance: Reliance,
  pinned: Schema.Boolean,
  /** The processes of the current connection, and those of earlier ones whose jobs were left running. */
  lineage: Schema.NullOr(Lineage),
  leftovers: Schema.Array(Lineage),
  quarantine: Schema.NullOr(Schema.Struct({ afterCrash: Schema.Boolean, detail: Schema.String, since: Schema.Number })),
  createdAt: Schema.Number,
  /** The last real activity: a user's message, or the end of the agent's work. */
  activeAt: Schema.Number,
})
export type Thread = typeof Thread.Type

/** What the agent is told at a wake: each setting as it last accepted it, or else as it was requested. */
export const settingsOf = (thread: Thread): Settings => ({ ...thread.requested, ...thread.accepted })
