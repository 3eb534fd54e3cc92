import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Reply } from "./Reply.ts"
import { codexReview, type Request } from "./Request.ts"

/** Decides each reply. The agent waits for as long as an Effect takes, and interrupts it by hanging up. */
export type Script = (request: Request) => Reply | Effect.Effect<Reply>

const decodeInput = Schema.decodeOption(Schema.fromJsonString(Schema.JsonObject))

const brief = (text: string) => (text.length > 200 ? `${text.slice(0, 200)}...` : text)

const withInput = (json: string, call: { readonly server?: string; readonly tool: string }): Reply =>
  Option.match(decodeInput(json), {
    onSome: (input) => ({ ...call, input }),
    onNone: () => ({ status: 400, error: `The input of ${call.tool} is not a JSON object: ${brief(json)}` }),
  })

const commands: ReadonlyArray<
  readonly [RegExp, (match: ReadonlyArray<string>, request: Request) => ReturnType<Script>]
> = [
  [/^run: (.+)/s, ([shell = ""]) => ({ shell })],
  [/^background: (.+)/s, ([shell = ""]) => ({ shell, background: true })],
  [/^tool: (\S+)\s*(.+)?/s, ([tool = "", json = "{}"]) => withInput(json, { tool })],
  [/^mcp: (\S+) (\S+)\s*(.+)?/s, ([server = "", tool = "", json = "{}"]) => withInput(json, { server, tool })],
  [/^chunks: (\d+)$/, ([count]) => ({ text: Array.from({ length: Number(count) }, (_, index) => `${index} `) })],
  [/^think: (.+)/s, ([thinking]) => ({ thinking, text: "Thought about it." })],
  [/^wait: (\d+)$/, ([millis]) => Effect.as(Effect.sleep(Number(millis)), { text: "Waited." })],
  [
    /^error: ([45]\d\d)$/,
    ([status]) => ({ status: Number(status), error: `The mock model was told to fail with ${status}.` }),
  ],
  [/^recall$/, (_, { userTexts }) => ({ text: `Earlier you said: ${JSON.stringify(userTexts.slice(0, -1))}` })],
]

/**
 * The default script, which the user's message steers.
 *
 * | Message                   | Reply                                                          |
 * | ------------------------- | -------------------------------------------------------------- |
 * | `run: CMD`                | a shell call                                                   |
 * | `background: CMD`         | a shell call in the background                                 |
 * | `tool: NAME {json}`       | a call of that tool                                            |
 * | `mcp: SERVER TOOL {json}` | a call of that MCP tool, whatever the agent calls it           |
 * | `chunks: N`               | N chunks: `0 `, `1 `, and so on                                |
 * | `think: TEXT`             | TEXT as thinking, then `Thought about it.`                     |
 * | `wait: MILLIS`            | `Waited.`, after that long on the server's `Clock`             |
 * | `error: STATUS`           | that HTTP error                                                |
 * | `recall`                  | `Earlier you said: ` and the earlier messages, as a JSON array |
 * | anything else             | `You said: ` and the start of the message                      |
 *
 * A tool result gets `Done: ` and the start of the result. A turn that the agent began by itself gets `Noted.`
 */
export const steered: Script = (request) => {
  const { toolResult, userTexts } = request
  // Qwen Code refuses a deferred tool until the model has looked it up. The model does so, and tries again.
  const query = /no verified schema review.*?(select:[\w-]+)/.exec(toolResult ?? "")?.[1]
  if (query !== undefined) return { tool: "tool_search", input: { query } }
  const triesAgain =
    request.toolResults.at(-2)?.includes("no verified schema review") && toolResult?.includes("<functions>")
  const prompt = triesAgain ? userTexts.at(-1) : request.prompt
  if (toolResult !== undefined && !triesAgain) return { text: `Done: ${brief(toolResult.trim())}` }
  if (prompt === undefined) return { text: "Noted." }
  for (const [pattern, reply] of commands) {
    const match = pattern.exec(prompt)
    if (match) return reply(match.slice(1), request)
  }
  return { text: `You said: ${brief(prompt)}` }
}

/** The default script for side requests. Codex refuses a tool call unless its review says to allow it. */
export const errands: Script = ({ userTexts }) => ({
  text: userTexts.some((text) => text.startsWith(codexReview)) ? `{"outcome":"allow"}` : "Mock conversation",
})
