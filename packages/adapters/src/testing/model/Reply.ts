/** What a script tells the model to say, in the same terms for every wire dialect. */
import * as Arr from "effect/Array"
import type * as Schema from "effect/Schema"
import { randomUUID } from "node:crypto"

interface Words {
  readonly thinking?: string
  /** Each element of an array streams as a chunk of its own. */
  readonly text?: string | ReadonlyArray<string>
}

interface ToolCall {
  readonly tool: string
  /** For one of Codex's tools that take plain text, such as `apply_patch`, this is `{ freeform: TEXT }`. */
  readonly input: Schema.JsonObject
}

/** Becomes a call of whichever shell tool the agent offered. */
interface ShellCall {
  readonly shell: string
  readonly background?: boolean
}

/** Becomes a call of an MCP server's tool, under the agent's own name for it. */
interface McpCall {
  readonly server: string
  readonly tool: string
  readonly input: Schema.JsonObject
}

/** An HTTP error. Agents retry 429 and 5xx. Claude Code also tries a 400 several ways, but a 402 only once. */
export interface Failure {
  readonly status: number
  readonly error: string
}

export type Reply = Words | (Words & ToolCall) | (Words & ShellCall) | (Words & McpCall) | Failure

/** A reply made concrete for one agent, ready for a dialect to write. */
export interface Answer {
  /** Unique across servers, because a resumed conversation carries the ids that an earlier server gave out. */
  readonly id: string
  readonly thinking: string | undefined
  readonly chunks: ReadonlyArray<string>
  readonly call: ToolCall | undefined
}

/** Each agent's shell tool by name, and its input. No input means that the tool cannot do it. */
const shells: Record<string, (command: string, background: boolean) => Schema.JsonObject | undefined> = {
  Bash: (command, background) => ({ command, run_in_background: background }),
  // Codex leaves a command that outlasts the wait running as a background terminal.
  exec_command: (cmd, background) => ({ cmd, yield_time_ms: background ? 250 : 30_000 }),
  run_shell_command: (command, background) => ({ command, is_background: background }),
  bash: (command, background) => (background ? undefined : { command, description: "Run a command" }),
}

/** Claude Code, Codex and Qwen Code keep MCP tools out of the list that they offer. Each is known by a tool that is in it. */
const mcpCalls: Record<string, (call: McpCall) => ToolCall> = {
  Bash: ({ server, tool, input }) => ({ tool: `mcp__${server}__${tool}`, input }),
  exec_command: ({ server, tool, input }) => ({ tool: `mcp__${server}.${tool}`, input }),
  tool_call: ({ server, tool, input }) => ({
    tool: "tool_call",
    input: { name: `mcp__${server}__${tool}`, arguments: input },
  }),
}

const notOffered = (wanted: string, tools: ReadonlyArray<string>): Failure => ({
  status: 400,
  error: `The agent offered no ${wanted} tool. It offered: ${tools.join(", ")}.`,
})

export const resolve = (reply: Reply, tools: ReadonlyArray<string>): Answer | Failure => {
  if ("error" in reply) return reply
  const answer = (call?: ToolCall): Answer => ({
    id: randomUUID().replaceAll("-", ""),
    thinking: reply.thinking,
    chunks: Arr.ensure(reply.text ?? []),
    call,
  })
  if ("server" in reply) {
    const call = tools.map((tool) => mcpCalls[tool]).find((call) => call !== undefined)
    if (call) return answer(call(reply))
    const name = new RegExp(`^(mcp_+)?${reply.server}[_.]+${reply.tool}$`)
    const tool = tools.find((tool) => name.test(tool))
    return tool === undefined
      ? notOffered(`${reply.server} ${reply.tool}`, tools)
      : answer({ tool, input: reply.input })
  }
  if ("tool" in reply) return answer(reply)
  if (!("shell" in reply)) return answer()
  for (const tool of tools) {
    const input = shells[tool]?.(reply.shell, reply.background ?? false)
    if (input) return answer({ tool, input })
  }
  return notOffered(reply.background ? "background shell" : "shell", tools)
}
