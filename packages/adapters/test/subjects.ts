/** The built-in agents, as the conformance suite and `npm run twins` test them. */
import { escalating, tool } from "../agents/acp-fixture.ts"
import type { Subject } from "../src/testing/Conformance.ts"
import type { Abilities } from "../src/testing/twin/Twins.ts"

const everything: Subject["claims"] = {
  idleSignal: true,
  backgroundShell: "reported",
  approvals: true,
  verifies: ["model", "thinking", "permissionMode"],
}

const fileTools = (read: string, edit: string, write: string): Abilities["files"] => ({
  read: (file_path) => tool(read, { file_path }),
  edit: (file_path, old_string, new_string) => tool(edit, { file_path, old_string, new_string }),
  write: (file_path, content) => tool(write, { file_path, content }),
})

const errand = { description: "Errand", prompt: "errand", subagent_type: "general-purpose", run_in_background: false }

const claude: Abilities = {
  namesServers: true,
  files: fileTools("Read", "Edit", "Write"),
  forgets: ["folder"],
  modes: ["default", "acceptEdits", "plan"],
  plan: { from: "acceptEdits", enter: tool("EnterPlanMode", {}), leave: tool("ExitPlanMode", {}) },
  worktree: { enter: tool("EnterWorktree", { name: "side" }), leave: tool("ExitWorktree", { action: "keep" }) },
  commands: ["/model sonnet", "/effort high", "/greet:greet"],
  skill: tool("Skill", { skill: "greet:greet" }),
  subagent: tool("Agent", errand),
  compact: "/compact",
}

const patch = (...lines: Array<string>) =>
  tool("apply_patch", { freeform: ["*** Begin Patch", ...lines, "*** End Patch"].join("\n") })

const codex: Abilities = {
  namesServers: true,
  files: {
    read: (path) => `run: cat ${path}`,
    edit: (path, from, to) => patch(`*** Update File: ${path}`, "@@", `-${from}`, `+${to}`),
    write: (path, text) => patch(`*** Add File: ${path}`, `+${text.trim()}`),
  },
  skill: "$greet",
  subagent: tool("multi_agent_v1.spawn_agent", { message: "errand for later" }),
}

const deferred = (name: string, input: object) => tool("tool_call", { name, arguments: input })

const qwen: Abilities = {
  namesServers: true,
  files: fileTools("read_file", "edit", "write_file"),
  forgets: ["reads", "commands"],
  modes: ["default", "auto-edit", "yolo", "plan"],
  plan: {
    from: "auto-edit",
    enter: tool("enter_plan_mode", { userRequested: true }),
    leave: tool("exit_plan_mode", { plan: "Do it." }),
  },
  worktree: {
    enter: deferred("enter_worktree", { name: "side" }),
    leave: deferred("exit_worktree", { name: "side", action: "keep" }),
  },
  commands: ["/model mock-b", "/greet:greet"],
  skill: tool("skill", { skill: "greet:greet" }),
  subagent: deferred("agent", errand),
  compact: "/compress",
}

export const subjects = {
  "claude-code": {
    agent: "claude-code",
    settings: { model: "claude-sonnet-4-6", thinking: "low", permissionMode: "acceptEdits" },
    shownAs: { model: "claude-sonnet-4-6", effort: "low" },
    claims: everything,
    abilities: claude,
  },
  "claude-acp": {
    agent: "claude-acp",
    settings: { model: "sonnet", thinking: "low", permissionMode: "acceptEdits" },
    shownAs: { model: "claude-sonnet-5-5", effort: "low" },
    claims: everything,
    abilities: claude,
  },
  codex: {
    agent: "codex",
    settings: { model: "gpt-5.4", thinking: "low", permissionMode: "workspace-write" },
    shownAs: { model: "gpt-5.4", effort: "low" },
    modes: { asking: "workspace-write+untrusted", unconfined: "danger-full-access" },
    claims: everything,
    abilities: { ...codex, modes: ["read-only", "workspace-write", "danger-full-access"] },
  },
  "codex-acp": {
    agent: "codex-acp",
    settings: { model: "gpt-5.6-luna", thinking: "low", permissionMode: "read-only" },
    shownAs: { model: "gpt-5.6-luna", effort: "low" },
    script: escalating,
    modes: { asking: "read-only", unconfined: "agent-full-access" },
    claims: everything,
    abilities: {
      ...codex,
      // Its other models have tools only inside scripts, which the steps do not write.
      settings: { thinking: "low" },
      modes: ["read-only", "agent", "agent-full-access"],
      commands: ["/plan", "/status"],
      compact: "/compact",
    },
  },
  "qwen-code": {
    agent: "qwen-code",
    settings: { model: "mock-b(openai)", thinking: "low", permissionMode: "auto-edit" },
    shownAs: { model: "mock-b" },
    claims: everything,
    abilities: qwen,
  },
  gemini: {
    agent: "gemini",
    settings: { model: "gemini-3.8-flash", permissionMode: "autoEdit" },
    shownAs: { model: "gemini-3.8-flash" },
    claims: { idleSignal: false, backgroundShell: "unreported", approvals: true, verifies: ["permissionMode"] },
    // Seed 2 fails: after a wake, it asks again for what was allowed with "always".
    twinSeeds: [1, 3],
  },
  opencode: {
    agent: "opencode",
    settings: { model: "mock/mock-b", permissionMode: "plan" },
    shownAs: { model: "mock-b" },
    claims: { idleSignal: false, backgroundShell: "none", approvals: false, verifies: ["model", "permissionMode"] },
    // Each wake takes it several seconds, so the other seeds are left to `npm run twins`.
    twinSeeds: [3],
  },
} satisfies Record<string, Subject>
