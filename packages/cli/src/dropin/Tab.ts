/** `torpor claude` in a terminal. */
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Tab from "@torpor/adapters/dialects/terminal/Tab"
import * as PassThrough from "@torpor/core/process/PassThrough"
import * as Pty from "@torpor/core/process/Pty"

import * as Sleep from "@torpor/core/relay/Sleep"
import * as Environment from "@torpor/core/thread/Environment"
import * as Output from "../terminal/Output.ts"
import type { DropIn } from "./Entry.ts"
import * as Run from "./Run.ts"

export const run: DropIn = ({ program, args, home }) => {
  const plainly = (why: string) => Effect.andThen(Output.remark(why), PassThrough.run([program, ...args]))
  const problem = Sleep.isWaking() ? undefined : Pty.whyUnavailable()
  if (problem !== undefined) return plainly(`${problem}, so Claude Code runs as it is, and nothing is unloaded.`)

  const plugin = join(dirname(home.storeFile), "claude-plugin")
  // After a sleep, the environment is the user's again only once the host has begun.
  const command = () => ({ program, args, plugin, cwd: process.cwd(), env: Environment.ofProcess() })

  return Run.run({ dropIn: Tab.make(() => ({ ...command(), remark: Output.remark })), plainly }).pipe(
    // A line of the log would land in the midst of the agent's screen.
    Effect.provideService(References.MinimumLogLevel, "None"),
  )
}
