/** A message's content as Anthropic and OpenAI both write it: a string, or a list of typed blocks. */
import * as Schema from "effect/Schema"
import type { Part } from "./Request.ts"

export const Block = Schema.Struct({ type: Schema.String, text: Schema.optional(Schema.String) })

export const Content = Schema.Union([Schema.String, Schema.Array(Block)])

/** What a message adds to the conversation. Instructions, under roles such as `system`, add nothing. */
export const parts = (role: string, content: typeof Content.Type): ReadonlyArray<Part> => {
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content
  const images = blocks.filter((block) => block.type.includes("image")).map((): Part => ({ kind: "image" }))
  const texts = blocks.flatMap((block) => block.text ?? [])
  switch (role) {
    case "user":
      return [...images, ...texts.map((text): Part => ({ kind: "user", text }))]
    case "assistant":
      return [{ kind: "assistant", text: texts.join("") }]
    case "tool":
      return [...images, { kind: "toolResult", text: texts.join("\n") }]
    default:
      return []
  }
}
