import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stamp from "../../files/Stamp.ts"
import * as DirectLaunch from "../../agents/DirectLaunch.ts"
import type { Profile, Start } from "./Profile.ts"

/**
 * Takes note of all that an agent's start depends on, and returns the check that none of it has changed since. There is
 * none where a change could go unseen: for an agent with no such list, or behind a wrapper of the user's.
 */
export const watch: (profile: Profile, start: Start) => Effect.Effect<Effect.Effect<boolean> | undefined> =
  Effect.fnUntraced(function* ({ startup }, start) {
    if (startup === undefined) return undefined
    const stamp = Effect.gen(function* () {
      const root = (yield* DirectLaunch.launcherOf(start, startup.package))?.root
      const files = root === undefined ? undefined : yield* startup.files(start)
      return root === undefined || files === undefined
        ? undefined
        : yield* Stamp.of([join(root, "package.json"), ...files])
    })
    const before = yield* stamp
    return before === undefined ? undefined : Effect.map(stamp, (now) => now === before)
  })
