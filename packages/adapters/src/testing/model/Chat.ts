/** OpenAI's chat completions API, which Qwen Code and OpenCode speak. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Content from "./Content.ts"
import type { Dialect } from "./Dialect.ts"
import type { Answer } from "./Reply.ts"

const Effort = Schema.optional(Schema.String)

const Body = Schema.Struct({
  model: Schema.String,
  stream: Schema.optional(Schema.Boolean),
  messages: Schema.Array(
    Schema.Struct({ role: Schema.String, content: Schema.optional(Schema.NullOr(Content.Content)) }),
  ),
  tools: Schema.optional(Schema.Array(Schema.Struct({ function: Schema.Struct({ name: Schema.String }) }))),
  reasoning_effort: Effort,
  reasoning: Schema.optional(Schema.Struct({ effort: Effort })),
})

const decode = Schema.decodeEffect(Schema.fromJsonString(Body))

/** Qwen Code compacts a conversation only if the summary would be shorter than the count that it was last given. */
const usage = { prompt_tokens: 30_000, completion_tokens: 1, total_tokens: 30_001 }
const head = (answer: Answer, model: string) => ({ id: `chatcmpl-${answer.id}`, created: 0, model })
const finish = (answer: Answer) => (answer.call ? "tool_calls" : "stop")
const toolCalls = ({ id, call }: Answer) =>
  call && [
    {
      index: 0,
      id: `call_${id}`,
      type: "function",
      function: { name: call.tool, arguments: JSON.stringify(call.input) },
    },
  ]

export const dialect: Dialect = {
  name: "chat",
  path: /\/chat\/completions$/,
  read: (body) =>
    Effect.map(decode(body), (request) => {
      const effort = request.reasoning_effort ?? request.reasoning?.effort
      return {
        model: request.model,
        stream: request.stream ?? false,
        parts: request.messages.flatMap(({ role, content }) => Content.parts(role, content ?? "")),
        tools: request.tools?.map((tool) => tool.function.name) ?? [],
        thinking: effort !== undefined && effort !== "none",
        effort,
      }
    }),
  whole: (answer, model) => {
    const message = {
      role: "assistant",
      reasoning_content: answer.thinking,
      content: answer.chunks.join(""),
      tool_calls: toolCalls(answer),
    }
    return {
      ...head(answer, model),
      object: "chat.completion",
      choices: [{ index: 0, message, finish_reason: finish(answer) }],
      usage,
    }
  },
  events: (answer, model) => {
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      ...head(answer, model),
      object: "chat.completion.chunk",
      choices: [{ index: 0, delta, finish_reason }],
    })
    return [
      chunk({ role: "assistant", reasoning_content: answer.thinking }),
      ...answer.chunks.map((content) => chunk({ content })),
      ...(answer.call ? [chunk({ tool_calls: toolCalls(answer) })] : []),
      { ...chunk({}, finish(answer)), usage },
      "[DONE]",
    ]
  },
}
