/** Gemini CLI. It says nothing of a shell that it has moved to the background. */
import { join } from "node:path"
import * as DirectLaunch from "../../../agents/DirectLaunch.ts"
import * as Identity from "../../../agents/Identity.ts"
import type { Profile } from "../Profile.ts"
import { textOf } from "../Wire.ts"

export const profile: Profile = {
  knownAs: "gemini-cli",
  version: 1,
  processes: { commandsLeaveGroup: true },
  identify: Identity.of("GEMINI_CLI_HOME", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_CLOUD_PROJECT"),
  directLaunch: (start) => {
    const root = DirectLaunch.launcherOf(start, "@google/gemini-cli")?.root
    if (root === undefined) return start
    return DirectLaunch.node(start, [], join(root, "bundle/gemini.js"), { GEMINI_CLI_NO_RELAUNCH: "true" })
  },
  // It announces a new mode as if it were part of its reply.
  translate: (update) => {
    const currentModeId = /^\[MODE_UPDATE\] (\w+)$/.exec(textOf(update))?.[1]
    return currentModeId === undefined ? update : { sessionUpdate: "current_mode_update", currentModeId }
  },
  // It stays if it has had an MCP server or a background shell. At SIGTERM it ends its shells, so none may be running.
  onlyLingers: ({ jobs }, waitedMs) => jobs.length === 0 && waitedMs >= 1000,
}
