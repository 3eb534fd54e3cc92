/** `torpor codex app-server`: a host that a desktop or editor client starts in place of Codex. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Launch from "@torpor/adapters/agents/codex/Launch"
import type { Start } from "@torpor/adapters/agents/DirectLaunch"
import * as Dialect from "@torpor/adapters/dialects/app-server/relay/Dialect"
import * as Home from "@torpor/core/config/Home"
import type { Attempt } from "@torpor/core/model/TorporError"
import * as PassThrough from "@torpor/core/process/PassThrough"
import type { DropIn } from "@torpor/core/relay/DropIn"
import * as Environment from "@torpor/core/thread/Environment"
import * as Operations from "../operations/Operations.ts"
import * as Output from "../terminal/Output.ts"
import type { DropIn as Entry } from "./Entry.ts"
import * as Run from "./Run.ts"

export const startOf = (program: string, args: ReadonlyArray<string>): Start => {
  const [env, cwd] = [Environment.ofProcess(), process.cwd()]
  return { command: [Launch.native(program, env, cwd) ?? program, ...args], env, cwd }
}

/** Hosts the drop-in. Its server stays, so it never sleeps, and has nothing to remember. */
export const host = (serve: DropIn<never>["serve"], plainly: (why: string) => Attempt<void>): Attempt<void> =>
  Run.run({ dropIn: { Memory: Schema.Never, serve }, plainly }).pipe(
    Effect.provide(Operations.layer({ home: Home.fromEnv(), kind: "editor", echo: false })),
  )

export const run: Entry = ({ program, args }) =>
  host(
    Effect.fnUntraced(function* (client) {
      const { clientLeft, exit } = yield* Dialect.serve(client, startOf(program, args))
      const status = yield* Effect.raceFirst(exit, Effect.as(clientLeft, 0))
      process.exitCode = typeof status === "number" ? status : 1
    }),
    (why) => Effect.andThen(Output.complain(why), PassThrough.run([program, ...args])),
  )
