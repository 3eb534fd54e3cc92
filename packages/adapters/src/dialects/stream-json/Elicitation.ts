/** What an MCP server asks of the user. Each field of its form is a question, and a form with none is an approval. */
import * as Schema from "effect/Schema"
import { Array, Literal, optionalKey as optional, String, Struct } from "effect/Schema"
import type { Answer, Request } from "@torpor/core/model/Event"
import type { Fields } from "@torpor/core/wire/Fields"

const FormField = Struct({
  type: optional(String),
  title: optional(String),
  description: optional(String),
  enum: optional(Array(String)),
  oneOf: optional(Array(Struct({ const: String }))),
})

const Elicitation = Struct({
  subtype: Literal("elicitation"),
  mcp_server_name: String,
  message: String,
  url: optional(String),
  requested_schema: optional(Struct({ properties: optional(Schema.Record(String, FormField)) })),
})
export type Elicitation = typeof Elicitation.Type
export const is: (request: unknown) => request is Elicitation = Schema.is(Elicitation)

const fieldsOf = ({ requested_schema }: Elicitation) => Object.entries(requested_schema?.properties ?? {})

export const toRequest = (id: string, ask: Elicitation): Request => {
  const title = `${ask.mcp_server_name}: ${ask.message}`
  const fields = fieldsOf(ask).map(([name, field]) => ({
    text: field.title ?? field.description ?? name,
    options: field.type === "boolean" ? ["yes", "no"] : (field.enum ?? field.oneOf?.map((_) => _.const) ?? []),
  }))
  // Only a person can visit a page, so that is never an approval, which may be given without one.
  const questions = ask.url === undefined ? fields : [{ text: `Open ${ask.url}`, options: ["done"] }]
  return questions.length === 0 ? { id, kind: "approval", title } : { id, kind: "question", title, questions }
}

/** An answer that is not of the field's type stays text, for the server to refuse. */
const typed = (type: string | undefined, text: string): unknown => {
  if (type === "boolean") return /^(y|yes|true)$/i.test(text) ? true : /^(n|no|false)$/i.test(text) ? false : text
  if (type === "number" || type === "integer") return Number.isFinite(Number(text)) ? Number(text) : text
  return type === "array" ? text.split(/\s*,\s*/) : text
}

export const toResponse = (ask: Elicitation, { decision, answers = [] }: Answer): Fields => {
  if (decision === "deny") return { action: "decline" }
  const filled = fieldsOf(ask).flatMap(([name, { type }], index) => {
    const text = answers[index]?.trim()
    return text ? [[name, typed(type, text)] as const] : []
  })
  return { action: "accept", ...(ask.url === undefined && { content: Object.fromEntries(filled) }) }
}
