/** The parts of the app-server's protocol that Torpor reads. `codex app-server generate-ts --experimental` has it all. */
import * as Schema from "effect/Schema"
import { Fields } from "@torpor/core/wire/Fields"

const Text = Schema.optional(Schema.NullOr(Schema.String))
const Anything = Schema.optional(Schema.Unknown)

export const page = <A>(entry: Schema.Decoder<A>): Schema.Decoder<{ readonly data: ReadonlyArray<A> }> =>
  Schema.Struct({ data: Schema.Array(entry) })

/** Unknown fields of a sandbox are kept: a change in any of them is a change of permissions. */
const Sandbox = Schema.StructWithRest(Schema.Struct({ type: Schema.String }), [Fields])

const inForce = {
  model: Schema.String,
  approvalPolicy: Schema.Union([Schema.String, Schema.Struct({ granular: Schema.Unknown })]),
  approvalsReviewer: Schema.String,
  activePermissionProfile: Schema.NullOr(Schema.Struct({ id: Schema.String })),
}

export const ThreadSettings = Schema.Struct({ ...inForce, effort: Text, sandboxPolicy: Sandbox })
export type ThreadSettings = typeof ThreadSettings.Type

/** The answer to `thread/start` and `thread/resume`. Only an ephemeral thread has no path. */
export const Opened = Schema.Struct({
  ...inForce,
  thread: Schema.Struct({ id: Schema.String, path: Schema.NullOr(Schema.String) }),
  cwd: Schema.String,
  modelProvider: Schema.String,
  reasoningEffort: Text,
  sandbox: Sandbox,
})
export type Opened = typeof Opened.Type

/** The answer to `config/read`. */
export const Configured = Schema.Struct({
  config: Schema.Struct({
    model_provider: Text,
    mcp_servers: Schema.optional(Schema.NullOr(Fields)),
    sandbox_workspace_write: Schema.NullOr(
      Schema.Struct({
        writable_roots: Schema.Array(Schema.String),
        network_access: Schema.Boolean,
        exclude_tmpdir_env_var: Schema.Boolean,
        exclude_slash_tmp: Schema.Boolean,
      }),
    ),
  }),
})
export type Config = (typeof Configured.Type)["config"]

const Turn = Schema.Struct({
  id: Schema.String,
  status: Schema.String,
  error: Schema.NullOr(Schema.Struct({ message: Schema.String })),
})
export type Turn = typeof Turn.Type

export const Started = Schema.Struct({ turn: Turn })

const Thread = Schema.Struct({
  id: Schema.String,
  status: Schema.Struct({ type: Schema.String }),
  agentNickname: Text,
  parentThreadId: Text,
  cwd: Text,
  path: Text,
})
export type Thread = typeof Thread.Type

export const Read = Schema.Struct({ thread: Thread })

export const Terminals = page(Schema.Struct({ itemId: Schema.String, command: Schema.String }))

export const Goal = Schema.Struct({ goal: Schema.NullOr(Schema.Struct({ status: Schema.String })) })

const Change = Schema.Struct({
  path: Schema.String,
  kind: Schema.Struct({ type: Schema.String, move_path: Text }),
  diff: Schema.String,
})
export type Change = typeof Change.Type

/** One step of a turn. Each type has some of these fields, and a type that is new to Torpor still has the first two. */
const Item = Schema.Struct({
  type: Schema.String,
  id: Schema.String,
  status: Anything,
  text: Text,
  command: Text,
  cwd: Text,
  aggregatedOutput: Text,
  changes: Schema.optional(Schema.Array(Change)),
  server: Text,
  tool: Text,
  arguments: Anything,
  result: Anything,
  error: Anything,
  prompt: Text,
  query: Text,
  agentPath: Text,
  kind: Anything,
  path: Text,
})
export type Item = typeof Item.Type

const message = <const Method extends string, const Params extends Schema.Struct.Fields>(
  methods: ReadonlyArray<Method>,
  fields: Params,
) => Schema.Struct({ method: Schema.Literals(methods), params: Schema.Struct({ threadId: Text, ...fields }) })

export const Notification = Schema.Union([
  message(["item/agentMessage/delta", "item/reasoning/summaryTextDelta", "item/reasoning/textDelta"], {
    itemId: Schema.String,
    delta: Schema.String,
  }),
  message(["item/started", "item/completed"], { item: Item, startedAtMs: Schema.optional(Schema.Number) }),
  message(["turn/started", "turn/completed"], { turn: Turn }),
  message(["turn/plan/updated"], { plan: Schema.Array(Schema.Struct({ step: Schema.String, status: Schema.String })) }),
  message(["thread/tokenUsage/updated"], {
    tokenUsage: Schema.Struct({
      last: Schema.Struct({ totalTokens: Schema.Number }),
      modelContextWindow: Schema.Number,
    }),
  }),
  message(["thread/settings/updated"], { threadSettings: ThreadSettings }),
  message(["mcpServer/startupStatus/updated"], { name: Schema.String, status: Schema.String }),
  message(["hook/started"], { run: Schema.Struct({ handlerType: Schema.String }) }),
  message(["serverRequest/resolved"], { requestId: Schema.Union([Schema.String, Schema.Number]) }),
  message(["warning"], { message: Schema.String }),
  message(["error"], { error: Schema.Struct({ message: Schema.String }), willRetry: Schema.Boolean }),
])
export type Notification = typeof Notification.Type

/** The notifications without which Torpor cannot tell what Codex is doing. The others are only shown. */
export const essential: ReadonlySet<string> = new Set<Notification["method"]>([
  "turn/started",
  "turn/completed",
  "item/started",
  "item/completed",
  "hook/started",
  "thread/settings/updated",
  "serverRequest/resolved",
])

/** What Codex asks a person. */
export const Ask = Schema.Union([
  message(["item/commandExecution/requestApproval"], {
    kind: Text,
    command: Text,
    cwd: Text,
    environmentId: Text,
    reason: Text,
    networkApprovalContext: Anything,
    additionalPermissions: Anything,
  }),
  message(["item/fileChange/requestApproval"], { itemId: Schema.String, reason: Text, grantRoot: Text }),
  message(["item/permissions/requestApproval"], { reason: Text, permissions: Schema.Unknown }),
  message(["item/tool/requestUserInput"], {
    questions: Schema.Array(
      Schema.Struct({
        id: Schema.String,
        question: Schema.String,
        isSecret: Schema.Boolean,
        options: Schema.NullOr(Schema.Array(Schema.Struct({ label: Schema.String }))),
      }),
    ),
  }),
  message(["mcpServer/elicitation/request"], {
    serverName: Schema.String,
    message: Schema.String,
    requestedSchema: Schema.optional(Schema.Struct({ properties: Fields })),
    _meta: Schema.optional(Schema.NullOr(Schema.Struct({ tool_params: Anything }))),
  }),
])
export type Ask = typeof Ask.Type
