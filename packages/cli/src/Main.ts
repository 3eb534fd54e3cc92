import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as CliConfig from "effect/cli/CliConfig"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Reason } from "@torpor/core/model/TorporError"
import manifest from "../../../package.json" with { type: "json" }
import { markAgentArgs, torpor } from "./Cli.ts"
import * as Output from "./terminal/Output.ts"

const exitCodes: Record<Reason["_tag"], number> = {
  TurnFailed: 1,
  StillQueued: 1,
  StoreFailed: 1,
  Unavailable: 1,
  Invalid: 2,
  NoSuchThread: 3,
  Refused: 4,
  Quarantined: 5,
  Blocked: 6,
  Elsewhere: 6,
  Cancelled: 130,
}

/** A mistake in the arguments gets one line, not the whole help. */
const presenter: CliOutput.Presenter = {
  present: (event) => {
    if (event._tag !== "InvalidInvocation") return CliOutput.defaultPresenter.present(event)
    const [mistake = "", ...meant] = (event.errors[0]?.message ?? "").split(/\s*Did you mean this\?\s*/)
    const hint = meant.length > 0 ? ` Did you mean ${meant.join("").trim().split(/\s+/).join(" or ")}?` : ""
    return Output.complain(`${mistake.replace(/\.?$/, ".")}${hint} See \`${event.commandPath.join(" ")} --help\`.`)
  },
}

/** The parser's type asks for services that only prompts and file arguments use. Torpor has neither, and they load slowly. */
const unused = Context.makeUnsafe<Command.Environment>(new Map())

/** All arguments of a drop-in are the agent's. */
const forParser = ([first, ...rest]: ReadonlyArray<string>): ReadonlyArray<string> => {
  if (first === "help") return [...rest, "--help"]
  if (first === "acp") return [first, ...markAgentArgs(rest)]
  if (first === "claude" || first === "codex") return [first, "--", ...rest]
  return first === undefined ? [] : [first, ...rest]
}

export const main = (args: ReadonlyArray<string>): void =>
  Command.runWith(torpor, { version: manifest.version })(forParser(args)).pipe(
    Effect.scoped,
    Effect.map(() => process.exitCode ?? 0),
    Effect.catchTags({
      TorporError: ({ message, reason }) => Effect.as(Output.complain(message), exitCodes[reason._tag]),
      ShowHelp: ({ errors }) => Effect.succeed(errors.length > 0 ? exitCodes.Invalid : 0),
      OutputClosed: () => Effect.succeed(0),
    }),
    Effect.catchCause((cause) =>
      Cause.hasInterruptsOnly(cause)
        ? Effect.succeed(exitCodes.Cancelled)
        : Effect.as(Output.err(`torpor: ${Cause.pretty(cause)}\n`), 1),
    ),
    Effect.provideService(CliOutput.Presenter, presenter),
    Effect.provideService(CliConfig.CliConfig, { builtIns: [GlobalFlag.Help, GlobalFlag.Version] }),
    Effect.provideContext(unused),
    NodeRuntime.runMain({
      // A host leaves behind the handles of agents and jobs that it must not end, so the exit is explicit.
      teardown: (exit) => {
        const code = exit._tag === "Success" ? Number(exit.value) : exitCodes.Cancelled
        process.stdout.write("", () => process.exit(code))
      },
    }),
  )
