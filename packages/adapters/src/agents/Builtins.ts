import type { Agent } from "@torpor/core/config/Config"

export interface Builtin {
  readonly command: readonly [string, ...ReadonlyArray<string>]
  /** Whether its real agent passes the conformance suite with a real idle signal: the default allowlist. */
  readonly proven: boolean
  readonly protocol: "claude-code" | "codex" | "acp"
}

/** The agents that Torpor knows by name. */
export const builtins: ReadonlyMap<string, Builtin> = new Map<string, Builtin>([
  ["claude-code", { command: ["claude"], proven: true, protocol: "claude-code" }],
  ["codex", { command: ["codex"], proven: true, protocol: "codex" }],
  ["qwen-code", { command: ["qwen", "--acp"], proven: true, protocol: "acp" }],
  ["claude-acp", { command: ["claude-agent-acp"], proven: true, protocol: "acp" }],
  ["codex-acp", { command: ["codex-acp"], proven: true, protocol: "acp" }],
  ["gemini", { command: ["gemini", "--acp"], proven: false, protocol: "acp" }],
  ["opencode", { command: ["opencode", "acp"], proven: false, protocol: "acp" }],
])

/** What each dialect's `make` takes. */
export interface Options extends Pick<Agent, "idleEvidence"> {
  readonly name: string
  readonly command: ReadonlyArray<string>
  readonly proven: boolean
}
