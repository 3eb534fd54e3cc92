/** The real agents that the proxy can unload, and what a test needs to know of each. */
import * as Effect from "effect/Effect"
import type { Client } from "../../cli/test/proxyClient.ts"
import { desk } from "../../cli/test/proxyDesk.ts"
import type * as Terminal from "../../cli/test/Terminal.ts"
import { escalating, tool } from "./acp-fixture.ts"
import { bins } from "./support.ts"

export const wrapped = {
  "claude-acp": {
    command: ["claude-agent-acp"],
    asking: "default",
    choices: { model: "sonnet", effort: "low", mode: "acceptEdits" },
    shownAs: { model: "claude-sonnet-5-5", effort: "low" },
    write: (file: string) => tool("Write", { file_path: file, content: "note" }),
  },
  "codex-acp": {
    command: ["codex-acp"],
    asking: "read-only",
    choices: { model: "gpt-5.6-luna", reasoning_effort: "low", mode: "agent-full-access" },
    shownAs: { model: "gpt-5.6-luna", effort: "low" },
    write: (file: string) => `run: touch ${file} && printf note > ${file}`,
  },
  "qwen-code": {
    command: ["qwen", "--acp"],
    asking: "default",
    choices: { model: "mock-b(openai)", reasoning_effort: "low", mode: "auto-edit" },
    shownAs: { model: "mock-b" },
    write: (file: string) => tool("write_file", { file_path: file, content: "note" }),
  },
}

export type Name = keyof typeof wrapped

export const names = Object.keys(wrapped) as Array<Name>

export const deskOf = (agent: Name, options: Terminal.Options = {}) =>
  desk(wrapped[agent].command, { agent, bins, script: agent === "codex-acp" ? escalating : undefined, ...options })

export const begin = Effect.fnUntraced(function* (editor: Client, cwd: string, params?: object) {
  yield* editor.initialize()
  const id = yield* editor.open(cwd, params)
  yield* editor.ask(id, "first")
  return id
})

/** Loads a session in a new window, and returns the replies that it is shown. */
export const reopen = Effect.fnUntraced(function* (editor: Client, cwd: string, sessionId: string, hello?: object) {
  yield* editor.initialize(hello)
  yield* editor.request("session/load", { sessionId, cwd, mcpServers: [] })
  return editor.said()
})
