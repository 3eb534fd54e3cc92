/** The Gemini API, which Gemini CLI speaks. The model and the choice to stream are in the path. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Dialect } from "./Dialect.ts"
import type { Answer } from "./Reply.ts"
import type { Part } from "./Request.ts"

const WirePart = Schema.Struct({
  text: Schema.optional(Schema.String),
  thought: Schema.optional(Schema.Boolean),
  inlineData: Schema.optional(Schema.Struct({ mimeType: Schema.String })),
  functionResponse: Schema.optional(Schema.Struct({ response: Schema.JsonObject })),
})

const Turn = Schema.Struct({ role: Schema.optional(Schema.String), parts: Schema.Array(WirePart) })

const Tool = Schema.Struct({
  functionDeclarations: Schema.optional(Schema.Array(Schema.Struct({ name: Schema.String }))),
})

const Thinking = Schema.Struct({
  thinkingBudget: Schema.optional(Schema.Number),
  thinkingLevel: Schema.optional(Schema.String),
})

const Body = Schema.Struct({
  contents: Schema.Array(Turn),
  tools: Schema.optional(Schema.Array(Tool)),
  generationConfig: Schema.optional(Schema.Struct({ thinkingConfig: Schema.optional(Thinking) })),
})

const decode = Schema.decodeEffect(Schema.fromJsonString(Body))

const userParts = ({ text, inlineData, functionResponse }: typeof WirePart.Type): ReadonlyArray<Part> => {
  if (functionResponse) {
    const { response } = functionResponse
    return [
      { kind: "toolResult", text: typeof response.output === "string" ? response.output : JSON.stringify(response) },
    ]
  }
  if (inlineData?.mimeType.startsWith("image/")) return [{ kind: "image" }]
  return text === undefined ? [] : [{ kind: "user", text }]
}

const turnParts = ({ role, parts }: typeof Turn.Type): ReadonlyArray<Part> =>
  role === "model"
    ? [{ kind: "assistant", text: parts.map((part) => (part.thought ? "" : (part.text ?? ""))).join("") }]
    : parts.flatMap(userParts)

const replyParts = ({ id, thinking, chunks, call }: Answer): ReadonlyArray<object> => [
  ...(thinking === undefined ? [] : [{ text: thinking, thought: true }]),
  ...chunks.map((text) => ({ text })),
  ...(call ? [{ functionCall: { id, name: call.tool, args: call.input } }] : []),
]

const response = (modelVersion: string, parts: ReadonlyArray<object>, last: boolean) => ({
  candidates: [{ index: 0, content: { role: "model", parts }, finishReason: last ? "STOP" : undefined }],
  usageMetadata: last ? { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 } : undefined,
  modelVersion,
})

const route = /^.*\/models\/(.+):(?:generate|streamGenerate)Content$/

export const dialect: Dialect = {
  name: "gemini",
  path: route,
  read: (body, path) =>
    Effect.map(decode(body), (request) => {
      const thinking = request.generationConfig?.thinkingConfig
      return {
        model: path.replace(route, "$1"),
        stream: path.endsWith(":streamGenerateContent"),
        parts: request.contents.flatMap(turnParts),
        tools: request.tools?.flatMap((tool) => tool.functionDeclarations ?? []).map(({ name }) => name) ?? [],
        thinking: thinking !== undefined && thinking.thinkingBudget !== 0,
        effort: thinking?.thinkingLevel?.toLowerCase(),
      }
    }),
  whole: (answer, model) => response(model, replyParts(answer), true),
  events: (answer, model) =>
    replyParts(answer).map((part, index, all) => response(model, [part], index === all.length - 1)),
}
