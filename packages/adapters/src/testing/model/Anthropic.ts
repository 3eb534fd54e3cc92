/** The Anthropic Messages API, which Claude Code speaks. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Content from "./Content.ts"
import type { Dialect } from "./Dialect.ts"
import type { Answer } from "./Reply.ts"
import type { Part } from "./Request.ts"

const Block = Schema.Struct({ ...Content.Block.fields, content: Schema.optional(Schema.Unknown) })

const Message = Schema.Struct({ role: Schema.String, content: Schema.Union([Schema.String, Schema.Array(Block)]) })

const Body = Schema.Struct({
  model: Schema.String,
  stream: Schema.optional(Schema.Boolean),
  messages: Schema.Array(Message),
  tools: Schema.optional(Schema.Array(Schema.Struct({ name: Schema.String }))),
  thinking: Schema.optional(Schema.Struct({ type: Schema.String })),
  output_config: Schema.optional(Schema.Struct({ effort: Schema.optional(Schema.String) })),
})

const decode = Schema.decodeEffect(Schema.fromJsonString(Body))
const isContent = Schema.is(Content.Content)

const parts = ({ role, content }: typeof Message.Type): ReadonlyArray<Part> =>
  typeof content === "string"
    ? Content.parts(role, content)
    : content.flatMap((block) =>
        block.type === "tool_result"
          ? Content.parts("tool", isContent(block.content) ? block.content : "")
          : Content.parts(role, [block]),
      )

const signature = "mock"

/** Each content block three ways: whole, as it opens in a stream, and as the deltas that fill it. */
const blocks = ({ id, thinking, chunks, call }: Answer) =>
  [
    thinking !== undefined && {
      whole: { type: "thinking", thinking, signature },
      empty: { thinking: "", signature: "" },
      deltas: [
        { type: "thinking_delta", thinking },
        { type: "signature_delta", signature },
      ],
    },
    chunks.length > 0 && {
      whole: { type: "text", text: chunks.join("") },
      empty: { text: "" },
      deltas: chunks.map((text) => ({ type: "text_delta", text })),
    },
    call !== undefined && {
      whole: { type: "tool_use", id: `toolu_${id}`, name: call.tool, input: call.input },
      empty: { input: {} },
      deltas: [{ type: "input_json_delta", partial_json: JSON.stringify(call.input) }],
    },
  ].filter((block) => block !== false)

const usage = { input_tokens: 1, output_tokens: 1 }
const head = (answer: Answer, model: string) => ({
  id: `msg_${answer.id}`,
  type: "message",
  role: "assistant",
  model,
  usage,
})
const stop = (answer: Answer) => ({ stop_reason: answer.call ? "tool_use" : "end_turn", stop_sequence: null })

export const dialect: Dialect = {
  name: "anthropic",
  path: /\/messages$/,
  read: (body) =>
    Effect.map(decode(body), (request) => ({
      model: request.model,
      stream: request.stream ?? false,
      parts: request.messages.flatMap(parts),
      tools: request.tools?.map((tool) => tool.name) ?? [],
      thinking: request.thinking !== undefined && request.thinking.type !== "disabled",
      effort: request.output_config?.effort,
    })),
  whole: (answer, model) => ({
    ...head(answer, model),
    content: blocks(answer).map((block) => block.whole),
    ...stop(answer),
  }),
  events: (answer, model) => [
    { type: "message_start", message: { ...head(answer, model), content: [], stop_reason: null } },
    ...blocks(answer).flatMap(({ whole, empty, deltas }, index) => [
      { type: "content_block_start", index, content_block: { ...whole, ...empty } },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: stop(answer), usage },
    { type: "message_stop" },
  ],
}
