/** The messages in which Claude Code tells what it does. A wrapper passes them on unchanged. */
import { isString } from "effect/Predicate"
import * as Schema from "effect/Schema"
import { Array, Boolean, Literal, NullOr, optionalKey as optional, String, Struct, Unknown } from "effect/Schema"
import { Fields, list } from "@torpor/core/wire/Fields"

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
  system("compact_boundary", {}),
  system("model_fallback", { content: String }),
  system("model_refusal_fallback", { content: String }),
  /** Such as why a hook stopped the turn. */
  system("informational", { level: Literal("warning"), content: String }),
  /** Sent only as the agent exits. */
  system("session_writes_lost", { lost: optional(Array(String)) }),
])
export type System = typeof System.Type

export const Any = Schema.Union([Message, Result, System])
export type Any = typeof Any.Type

const isBlock = Schema.is(Block)

export const blocksOf = (content: unknown): ReadonlyArray<Block> =>
  isString(content) ? [{ type: "text", text: content }] : list(content).filter(isBlock)
