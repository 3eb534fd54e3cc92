/** Claude Code and Codex each have an ACP wrapper, which keeps its sessions in the agent's own files. */
import * as Struct from "effect/Struct"
import type { Family } from "@torpor/core/adapter/Adapter"
import type { Settings } from "@torpor/core/model/Thread"

/** An editor's menus have an entry "default", which is no model and no level of thinking. */
const named = (settings: Settings): Settings =>
  Struct.omit(
    settings,
    (["model", "thinking"] as const).filter((name) => settings[name] === "default"),
  )

const claude: Family = { name: "claude", translate: named }

/** A mode that has no equal, such as one with an approval policy of its own, becomes the narrowest. */
const codex = (modes: Readonly<Record<string, string>>): Family => ({
  name: "codex",
  translate: ({ permissionMode, ...others }) =>
    named({ ...others, ...(permissionMode && { permissionMode: modes[permissionMode] ?? "read-only" }) }),
})

const families = new Map([
  ["claude-code", claude],
  ["claude-acp", claude],
  [
    "codex",
    codex({
      "workspace-write": "workspace-write",
      agent: "workspace-write",
      "agent-full-access": "danger-full-access",
    }),
  ],
  ["codex-acp", codex({ "workspace-write": "workspace-write", "danger-full-access": "agent-full-access" })],
])

export const familyOf = (agent: string): Family | undefined => families.get(agent)
