import { conforms } from "./support.ts"

conforms({
  agent: "claude-acp",
  settings: { model: "sonnet", thinking: "low", permissionMode: "acceptEdits" },
  shownAs: { model: "claude-sonnet-5-5", effort: "low" },
  claims: {
    idleSignal: true,
    backgroundShell: "reported",
    approvals: true,
    verifies: ["model", "thinking", "permissionMode"],
  },
})
