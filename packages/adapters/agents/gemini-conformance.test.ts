import { conforms } from "./support.ts"

conforms({
  agent: "gemini",
  settings: { model: "gemini-3.8-flash", permissionMode: "autoEdit" },
  shownAs: { model: "gemini-3.8-flash" },
  claims: { idleSignal: false, backgroundShell: "unreported", approvals: true, verifies: ["permissionMode"] },
})
