/** `torpor claude` under a program that speaks stream-json, such as the Agent SDK or VS Code's extension. */
import * as Effect from "effect/Effect"
import * as Arguments from "@torpor/adapters/agents/claude/Arguments"
import * as Dialect from "@torpor/adapters/dialects/stream-json/relay/Dialect"
import { Memory } from "@torpor/adapters/dialects/stream-json/relay/Memory"
import * as Start from "@torpor/adapters/dialects/stream-json/relay/Start"
import * as Home from "@torpor/core/config/Home"
import * as PassThrough from "@torpor/core/process/PassThrough"
import type { Client } from "@torpor/core/relay/DropIn"
import * as Sleep from "@torpor/core/relay/Sleep"
import * as Environment from "@torpor/core/thread/Environment"
import * as Operations from "../operations/Operations.ts"
import * as Output from "../terminal/Output.ts"
import type { DropIn } from "./Entry.ts"
import * as Run from "./Run.ts"

export const run: DropIn = ({ program, args }) => {
  // A wake from sleep restores the environment, so it is read anew each time.
  const start = (): Start.Start => {
    const env = Environment.ofProcess()
    return { program, args: Arguments.parse(Arguments.expand(args, env)), env, cwd: process.cwd() }
  }
  const plain = PassThrough.run([program, ...args])
  // After a sleep, the session is the one in the drop-in's memory.
  const target = Sleep.isWaking() ? { sessionId: "", isNew: false } : Start.targetOf(start())
  if (target === undefined) return plain

  const serve = (client: Client<Memory>) =>
    Effect.map(Dialect.run(client, start(), target), (code) => void (process.exitCode = code))
  return Run.run({ dropIn: { Memory, serve }, plainly: (why) => Effect.andThen(Output.complain(why), plain) }).pipe(
    Effect.provide(Operations.layer({ home: Home.fromEnv(), kind: "editor", echo: false })),
  )
}
