import { escalating } from "./acp-fixture.ts"
import { conforms } from "./support.ts"

conforms({
  agent: "codex-acp",
  settings: { model: "gpt-5.6-luna", thinking: "low", permissionMode: "read-only" },
  shownAs: { model: "gpt-5.6-luna", effort: "low" },
  script: escalating,
  modes: { asking: "read-only", unconfined: "agent-full-access" },
  claims: {
    idleSignal: true,
    backgroundShell: "reported",
    approvals: true,
    verifies: ["model", "thinking", "permissionMode"],
  },
})
