import { conforms } from "./support.ts"

conforms({
  agent: "opencode",
  settings: { model: "mock/mock-b", permissionMode: "plan" },
  shownAs: { model: "mock-b" },
  claims: { idleSignal: false, backgroundShell: "none", approvals: false, verifies: ["model", "permissionMode"] },
})
