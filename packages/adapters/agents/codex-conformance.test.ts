import { conforms } from "./support.ts"

conforms({
  agent: "codex",
  settings: { model: "gpt-5.4", thinking: "low", permissionMode: "workspace-write" },
  shownAs: { model: "gpt-5.4", effort: "low" },
  modes: { asking: "workspace-write+untrusted", unconfined: "danger-full-access" },
  claims: {
    idleSignal: true,
    backgroundShell: "reported",
    approvals: true,
    verifies: ["model", "thinking", "permissionMode"],
  },
})
