import { conforms } from "./support.ts"

conforms({
  agent: "qwen-code",
  settings: { model: "mock-b(openai)", thinking: "low", permissionMode: "auto-edit" },
  shownAs: { model: "mock-b" },
  claims: {
    idleSignal: true,
    backgroundShell: "reported",
    approvals: true,
    verifies: ["model", "thinking", "permissionMode"],
  },
})
