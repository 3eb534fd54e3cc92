/** What an agent asked the model, in the same terms for every wire dialect. */

export type DialectName = "anthropic" | "responses" | "chat" | "gemini"

/** One piece of the conversation, in the order that the agent sent it. */
export type Part =
  | { readonly kind: "user" | "assistant" | "toolResult"; readonly text: string }
  | { readonly kind: "image" }

/** What a dialect reads from a request. */
export interface Reading {
  readonly model: string
  readonly stream: boolean
  readonly parts: ReadonlyArray<Part>
  /** The names of the tools on offer. A tool in a namespace is `namespace.name`. */
  readonly tools: ReadonlyArray<string>
  /** Whether the agent asked the model to think. */
  readonly thinking: boolean
  readonly effort: string | undefined
}

/** The request as it arrived. */
export interface Raw {
  readonly dialect: DialectName
  readonly path: string
  readonly headers: Readonly<Record<string, string>>
  readonly body: string
}

export interface Request extends Raw, Omit<Reading, "parts"> {
  /** The user's messages, oldest first, without the context and reminders that agents inject. */
  readonly userTexts: ReadonlyArray<string>
  readonly assistantTexts: ReadonlyArray<string>
  readonly toolResults: ReadonlyArray<string>
  readonly images: number
  /** The user's message that awaits an answer. Absent once the model has replied to it or called a tool. */
  readonly prompt: string | undefined
  /** The tool result that awaits an answer. */
  readonly toolResult: string | undefined
  /** True for an agent's own errand, such as naming the conversation. It is no part of a turn. */
  readonly side: boolean
}

/** What agents write in the user's name. */
const injections = [
  /<(system-reminder|task-notification|(?:local-)?command-\w+|environment_context|session_context|turn_aborted)>[^]*?<\/\1>/g,
  /^\[(Image: source:|Request interrupted by user).*\]$/gm,
]

/** How Codex opens its request for a review of a tool call. */
export const codexReview = "The following is the Codex agent history"

/** Most errands offer no tools. These do, and are known by how a message in them opens. */
const errands = [
  "CRITICAL: Respond with TEXT ONLY", // Claude Code compacts the conversation
  codexReview,
  "Your task is to generate a very short title", // codex-acp names the session
  "## Pending tool call to classify", // Qwen Code reviews a tool call
  "Managed memory has ", // Qwen Code extracts memories
  "[SUGGESTION MODE:", // Qwen Code guesses the next message
]

/** The only tool of an errand for which Qwen Code wants JSON. */
const errandTool = "respond_in_schema"

const isErrand = (text: string) => errands.some((opening) => text.startsWith(opening))

const withoutInjected = (part: Part): ReadonlyArray<Part> => {
  if (part.kind !== "user") return [part]
  const text = injections.reduce((rest, injection) => rest.replace(injection, ""), part.text).trim()
  return text === "" ? [] : [{ kind: "user", text }]
}

export const make = (raw: Raw, { parts, ...reading }: Reading): Request => {
  const said = parts.flatMap(withoutInjected).filter((part) => part.kind !== "image")
  const texts = (kind: Part["kind"]) =>
    said.filter((part) => part.kind === kind && part.text !== "").map((part) => part.text)
  const last = said.at(-1)
  return {
    ...raw,
    ...reading,
    userTexts: texts("user"),
    assistantTexts: texts("assistant"),
    toolResults: said.filter((part) => part.kind === "toolResult").map((part) => part.text),
    images: parts.filter((part) => part.kind === "image").length,
    prompt: last?.kind === "user" ? last.text : undefined,
    toolResult: last?.kind === "toolResult" ? last.text : undefined,
    side: reading.tools.every((tool) => tool === errandTool) || texts("user").some(isErrand),
  }
}
