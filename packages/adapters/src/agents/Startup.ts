/** What the start of an agent from npm depends on. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stamp from "../files/Stamp.ts"
import { launcherOf, type Start } from "./DirectLaunch.ts"

export interface Startup {
  readonly package: string
  /** The files that it may read only once, as it starts. */
  readonly files: (start: Start) => ReadonlyArray<string> | undefined
}

/**
 * Takes note of all that an agent's start depends on, and returns the check that none of it has changed since. There is
 * none where a change could go unseen: for an agent with no such list, or behind a wrapper of the user's.
 */
export const watch = (
  { startup }: { readonly startup?: Startup },
  start: Start,
): Effect.Effect<Effect.Effect<boolean> | undefined> => {
  const stamp = Effect.sync(() => {
    const launcher = startup && launcherOf(start, startup.package)
    const files = launcher && startup.files(start)
    return files && Stamp.of(join(launcher.root, "package.json"), ...files)
  })
  return Stamp.watch(stamp)
}
