/** `torpor acp`: a host that an editor starts in place of its agent. */
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import * as Dialect from "@torpor/adapters/dialects/acp/relay/Dialect"
import { Memory } from "@torpor/adapters/dialects/acp/relay/Memory"
import * as Recognition from "@torpor/adapters/dialects/acp/relay/Recognition"
import type { Mode } from "@torpor/core/config/Config"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import type { Attempt } from "@torpor/core/model/TorporError"
import * as PassThrough from "@torpor/core/process/PassThrough"
import type { DropIn } from "@torpor/core/relay/DropIn"
import * as Sleep from "@torpor/core/relay/Sleep"
import * as Environment from "@torpor/core/thread/Environment"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import * as Run from "./Run.ts"

export interface Options extends Recognition.Choice {
  /** Added to the command of a named agent. */
  readonly agentArgs: ReadonlyArray<string>
  readonly mode?: Mode | undefined
  readonly idleTimeoutMs?: number | undefined
}

export const run: (options: Options) => Attempt<void> = Effect.fnUntraced(function* (options: Options) {
  const { mode, idleTimeoutMs } = options
  const config = {
    executionConnections: { idleUnload: { ...(mode && { mode }), ...(idleTimeoutMs && { idleTimeoutMs }) } },
  }
  const { values, problem } = yield* ConfigFile.read(Home.fromEnv().configFile, config)
  // After a sleep, the command is the one in the proxy's memory, whatever the config says by now.
  const command = Sleep.isWaking()
    ? []
    : [...(yield* Recognition.commandOf(options, values.agents)), ...options.agentArgs]
  const plainly = (why: string) => Effect.andThen(Effect.logWarning(why), PassThrough.run(command))
  if (values.executionConnections.idleUnload.mode === "off" && !isatty(0) && !Sleep.isWaking()) {
    return yield* plainly(
      problem?.message ?? "Unloading is off, so the agent runs as it is. Add `--mode enforce` to turn it on.",
    )
  }
  // An editor also runs this command for a login in a terminal.
  if (!Sleep.isWaking()) yield* PassThrough.runUnless(command, JsonRpc.isLine)
  const dropIn: DropIn<Memory> = {
    Memory,
    serve: (client) => {
      const start = { command: client.memory?.command ?? command, env: Environment.ofProcess(), cwd: process.cwd() }
      return Dialect.run(client, { choice: options, start })
    },
  }
  yield* Run.run({ dropIn, config, plainly })
})
