/** OpenAI's Responses API, which Codex speaks. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Content from "./Content.ts"
import type { Dialect } from "./Dialect.ts"
import type { Answer } from "./Reply.ts"
import type { Part } from "./Request.ts"

/** Only the API's built-in tools have no name. */
const Named = Schema.Struct({ type: Schema.String, name: Schema.optional(Schema.String) })
const Tool = Schema.Struct({ ...Named.fields, tools: Schema.optional(Schema.Array(Named)) })

const Item = Schema.Struct({
  type: Schema.optional(Schema.String),
  role: Schema.optional(Schema.String),
  content: Schema.optional(Schema.NullOr(Content.Content)),
  output: Schema.optional(Content.Content),
  /** Later models are offered their tools in an item. */
  tools: Schema.optional(Schema.Array(Tool)),
})

const Body = Schema.Struct({
  model: Schema.String,
  stream: Schema.optional(Schema.Boolean),
  input: Schema.Array(Item),
  tools: Schema.optional(Schema.Array(Tool)),
  reasoning: Schema.optional(Schema.NullOr(Schema.Struct({ effort: Schema.optional(Schema.String) }))),
})

const decode = Schema.decodeEffect(Schema.fromJsonString(Body))

const parts = ({ role = "", content, output }: typeof Item.Type): ReadonlyArray<Part> =>
  output === undefined ? Content.parts(role, content ?? "") : Content.parts("tool", output)

const names = ({ type, name = type, tools }: typeof Tool.Type) => tools?.map((tool) => `${name}.${tool.name}`) ?? [name]

const namespaced = (tool: string) => /^(?:(?<namespace>.+)\.)?(?<name>.+)$/.exec(tool)?.groups

/** Each output item three ways: whole, as it opens in a stream, and as the events that fill it. */
const items = ({ id, thinking, chunks, call }: Answer) =>
  [
    thinking !== undefined && {
      whole: { type: "reasoning", id: `rs_${id}`, summary: [{ type: "summary_text", text: thinking }] },
      empty: { summary: [] },
      deltas: [{ type: "response.reasoning_summary_text.delta", summary_index: 0, delta: thinking }],
    },
    chunks.length > 0 && {
      whole: {
        type: "message",
        id: `msg_${id}`,
        role: "assistant",
        content: [{ type: "output_text", text: chunks.join(""), annotations: [] }],
      },
      empty: { content: [] },
      deltas: chunks.map((delta) => ({ type: "response.output_text.delta", content_index: 0, delta })),
    },
    typeof call?.input.freeform === "string" && {
      whole: {
        type: "custom_tool_call",
        call_id: `call_${id}`,
        id: `ctc_${id}`,
        name: call.tool,
        input: call.input.freeform,
      },
      empty: { input: "" },
      deltas: [],
    },
    call !== undefined &&
      !("freeform" in call.input) && {
        whole: {
          type: "function_call",
          id: `fc_${id}`,
          call_id: `call_${id}`,
          ...namespaced(call.tool),
          arguments: JSON.stringify(call.input),
        },
        empty: { arguments: "" },
        deltas: [{ type: "response.function_call_arguments.delta", delta: JSON.stringify(call.input) }],
      },
  ].filter((item) => item !== false)

const head = (answer: Answer, model: string) => ({ id: `resp_${answer.id}`, object: "response", created_at: 0, model })

const completed = (answer: Answer, model: string) => ({
  ...head(answer, model),
  status: "completed",
  output: items(answer).map((item) => item.whole),
  usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 },
})

export const dialect: Dialect = {
  name: "responses",
  path: /\/responses$/,
  read: (body) =>
    Effect.map(decode(body), (request) => {
      const effort = request.reasoning?.effort
      return {
        model: request.model,
        stream: request.stream ?? false,
        parts: request.input.flatMap(parts),
        tools: [request, ...request.input].flatMap(({ tools = [] }) => tools.flatMap(names)),
        thinking: effort !== undefined && effort !== "none",
        effort,
      }
    }),
  whole: completed,
  events: (answer, model) => [
    { type: "response.created", response: { ...head(answer, model), status: "in_progress", output: [] } },
    ...items(answer).flatMap(({ whole, empty, deltas }, output_index) => [
      { type: "response.output_item.added", output_index, item: { ...whole, ...empty } },
      ...deltas.map((delta) => ({ ...delta, output_index, item_id: whole.id })),
      { type: "response.output_item.done", output_index, item: whole },
    ]),
    { type: "response.completed", response: completed(answer, model) },
  ],
}
