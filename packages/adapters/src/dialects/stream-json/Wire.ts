/** The parts of Claude Code's stream-json protocol that Torpor reads. Other frames and fields are passed over. */
import * as Schema from "effect/Schema"
import {
  Array,
  Boolean,
  Literal,
  NullOr,
  Number,
  optionalKey as optional,
  String,
  Struct,
  Unknown,
} from "effect/Schema"

export const Fields = Schema.Record(String, Unknown)
export type Fields = typeof Fields.Type

export const Block = Schema.Union([
  Struct({ type: Literal("text"), text: String }),
  Struct({ type: Literal("thinking"), thinking: String }),
  Struct({ type: Literal("image"), source: Struct({ media_type: String, data: String }) }),
  Struct({ type: Literal("tool_use"), id: String, name: String, input: Fields }),
  Struct({
    type: Literal("tool_result"),
    tool_use_id: String,
    content: optional(Unknown),
    is_error: optional(Boolean),
  }),
])
export type Block = typeof Block.Type

export const Message = Struct({
  type: Schema.Literals(["assistant", "user"]),
  uuid: optional(String),
  /** Set on what a subagent says and does. */
  parent_tool_use_id: optional(NullOr(String)),
  /** The prompt that this is the first answer to. */
  user_message_uuid: optional(NullOr(String)),
  is_api_error_message: optional(Boolean),
  message: Struct({ id: optional(String), model: optional(String), content: Unknown }),
})
export type Message = typeof Message.Type

export const Result = Struct({
  type: Literal("result"),
  session_id: optional(String),
  is_error: optional(Boolean),
  result: optional(Unknown),
  errors: optional(Array(String)),
  stop_reason: optional(NullOr(String)),
  terminal_reason: optional(NullOr(String)),
  user_message_uuid: optional(NullOr(String)),
  /** Set when a slash command ran. */
  local_command: optional(Unknown),
  startup_failure_reason: optional(String),
})
export type Result = typeof Result.Type

export const Task = Struct({
  task_id: String,
  task_type: optional(String),
  description: optional(String),
  start_time: optional(Number),
})
export type Task = typeof Task.Type

const system = <const Subtype extends string, const F extends Schema.Struct.Fields>(subtype: Subtype, fields: F) =>
  Struct({ type: Literal("system"), subtype: Literal(subtype), ...fields })

export const System = Schema.Union([
  /** Opens every turn. */
  system("init", {
    session_id: optional(String),
    permissionMode: optional(String),
    plugins: optional(Array(Struct({ path: optional(String) }))),
  }),
  system("status", { permissionMode: String }),
  system("session_state_changed", { state: String }),
  system("background_tasks_changed", { tasks: Array(Task) }),
  system("hook_started", { hook_id: String, hook_event: String }),
  system("hook_response", { hook_id: String }),
  system("compact_boundary", {}),
  system("model_fallback", { content: String }),
  system("model_refusal_fallback", { content: String }),
  /** Such as why a hook stopped the turn. */
  system("informational", { level: Literal("warning"), content: String }),
  /** Sent only as the agent exits. */
  system("session_writes_lost", { lost: optional(Array(String)) }),
])
export type System = typeof System.Type

export const Frame = Schema.Union([
  Message,
  Result,
  System,
  Struct({ type: Literal("command_lifecycle"), command_uuid: String, state: String }),
  Struct({ type: Literal("control_request"), request_id: String, request: Unknown }),
  Struct({ type: Literal("control_cancel_request"), request_id: String }),
  Struct({ type: Literal("control_response"), response: Fields }),
])
export type Frame = typeof Frame.Type

/** What Claude Code offers to remember if the user answers "always". */
export const Suggestion = Schema.Union([
  Struct({
    type: Literal("addRules"),
    behavior: Literal("allow"),
    rules: Array(Struct({ toolName: String, ruleContent: optional(String) })),
  }),
  Struct({ type: Literal("addDirectories"), directories: Array(String) }),
  Struct({ type: Literal("setMode"), mode: Literal("acceptEdits") }),
])
export type Suggestion = typeof Suggestion.Type

export const CanUseTool = Struct({
  subtype: Literal("can_use_tool"),
  tool_name: String,
  input: Fields,
  /** The subagent that asks. It is also the id of its background task. */
  agent_id: optional(NullOr(String)),
  permission_suggestions: optional(NullOr(Array(Unknown))),
  suppress_always_allow_rule: optional(Boolean),
  auto_mode_unchecked: optional(Boolean),
})
export type CanUseTool = typeof CanUseTool.Type

const FormField = Struct({
  type: optional(String),
  title: optional(String),
  description: optional(String),
  enum: optional(Array(String)),
  oneOf: optional(Array(Struct({ const: String }))),
})

export const Elicitation = Struct({
  subtype: Literal("elicitation"),
  mcp_server_name: String,
  message: String,
  url: optional(String),
  requested_schema: optional(Struct({ properties: optional(Schema.Record(String, FormField)) })),
})
export type Elicitation = typeof Elicitation.Type

/** The input of the tool `AskUserQuestion`. */
export const Questions = Struct({
  questions: Array(Struct({ question: String, options: Array(Struct({ label: String })) })),
})

/** The answer to `get_status`. */
export const Status = Struct({ sections: Array(Struct({ rows: Array(Fields) })) })

/** The answer to `get_settings`. */
export const Applied = Struct({ applied: Struct({ model: optional(Unknown), effort: optional(Unknown) }) })
export const ConfiguredModel = Struct({ effective: Struct({ model: String }) })

/** `work_in_flight`, in the answer to `initialize`. */
export const WorkInFlight = Struct({
  busy: Boolean,
  background_tasks: Number,
  session_crons: Number,
  session_cron_list: optional(Array(Fields)),
})

export const isBlock: (value: unknown) => value is Block = Schema.is(Block)
export const isFrame: (value: unknown) => value is Frame = Schema.is(Frame)
