import * as Schema from "effect/Schema"
import { Reason } from "./TorporError.ts"
import { CloseReason, Settings, State } from "./Thread.ts"

const rest = [Schema.Record(Schema.String, Schema.Unknown)] as const

/** An ACP content block, such as `{ type: "text", text }` or `{ type: "image", mimeType, data }`. */
export const Content = Schema.StructWithRest(Schema.Struct({ type: Schema.String }), rest)
export type Content = typeof Content.Type

/** An ACP session update, such as `agent_message_chunk` or `tool_call`. Unknown fields are kept. */
export const Update = Schema.StructWithRest(Schema.Struct({ sessionUpdate: Schema.String }), rest)
export type Update = typeof Update.Type

/** Something that the agent waits for a person to answer. */
export const Request = Schema.Struct({
  id: Schema.String,
  kind: Schema.Literals(["approval", "question"]),
  title: Schema.String,
  /** For an approval, the tool's input. */
  input: Schema.optionalKey(Schema.Unknown),
  /** For an approval, what the answer "always" would allow from then on. */
  always: Schema.optionalKey(Schema.String),
  questions: Schema.optionalKey(
    Schema.Array(Schema.Struct({ text: Schema.String, options: Schema.Array(Schema.String) })),
  ),
})
export type Request = typeof Request.Type

export const Answer = Schema.Struct({
  decision: Schema.Literals(["allow", "always", "deny"]),
  /** For questions, one answer each, in order. */
  answers: Schema.optionalKey(Schema.Array(Schema.String)),
})
export type Answer = typeof Answer.Type

/** How a turn's approvals are answered: by a person, all allowed, or all denied. */
export const Approve = Schema.Literals(["ask", "all", "none"])

export const TurnState = Schema.Literals(["queued", "submitted", "completed", "cancelled", "failed", "unknown"])
export type TurnState = typeof TurnState.Type

const entry = <const Type extends string, const Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ type: Schema.Literal(type), seq: Schema.Int, at: Schema.Number, ...fields })

const turn = Schema.String

/** One entry of a thread's history. `seq` only rises, though not always by one. `turn` is the message id. */
export const Event = Schema.Union([
  /** A user's message was stored: its turn is `queued`. Its `settings` hold from its turn on. */
  entry("message", { turn, content: Schema.Array(Content), approve: Approve, settings: Schema.optionalKey(Settings) }),
  /** A turn moved on. One that the agent starts has no message, and begins at `submitted`. */
  entry("turn", {
    turn,
    state: TurnState,
    stopReason: Schema.optionalKey(Schema.String),
    error: Schema.optionalKey(Reason),
  }),
  entry("update", { turn: Schema.NullOr(turn), update: Update }),
  entry("request", { turn: Schema.NullOr(turn), request: Request }),
  /** A request was answered or, with `null`, withdrawn. */
  entry("answer", { turn: Schema.NullOr(turn), request: Schema.String, answer: Schema.NullOr(Answer) }),
  entry("state", { state: State, generation: Schema.Int, reason: Schema.optionalKey(CloseReason) }),
  entry("note", { text: Schema.String }),
])
export type Event = typeof Event.Type

/** An event before the journal gives it a number and a time. */
export type Draft = Event extends infer E ? (E extends unknown ? Omit<E, "seq" | "at"> : never) : never

export type Message = Extract<Draft, { type: "message" }>

export const endsTool = ({ status }: Update): boolean => status === "completed" || status === "failed"

export const submitted = (turn: string): Draft => ({ type: "turn", turn, state: "submitted" })

export const text = (text: string): ReadonlyArray<Content> => [{ type: "text", text }]

const isReplyText = Schema.is(
  Schema.Struct({
    sessionUpdate: Schema.Literal("agent_message_chunk"),
    content: Schema.Struct({ type: Schema.Literal("text"), text: Schema.String }),
  }),
)

/** The piece of the agent's reply that an event carries, or the empty string. */
export const replyText = (event: Event): string =>
  event.type === "update" && isReplyText(event.update) ? event.update.content.text : ""
