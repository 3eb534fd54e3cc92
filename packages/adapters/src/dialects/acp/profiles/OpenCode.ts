/** OpenCode. It has no background shell, and says nothing of a command that ends in `&`. */
import * as Identity from "../../../agents/Identity.ts"
import type { Profile } from "../Profile.ts"

export const profile: Profile = {
  knownAs: "OpenCode",
  version: 1,
  processes: { commandsLeaveGroup: true },
  identify: Identity.of("XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"),
}
