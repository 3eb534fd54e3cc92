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
import { Fields } from "@torpor/core/wire/Fields"
import * as Messages from "../../agents/claude/Messages.ts"

export { Fields }

export const Frame = Schema.Union([
  ...Messages.Any.members,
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

export const isFrame: (value: unknown) => value is Frame = Schema.is(Frame)
