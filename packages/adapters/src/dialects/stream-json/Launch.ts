/** Starts a Claude Code process that speaks stream-json on stdio. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import type { AdapterError, Launch } from "@torpor/core/adapter/Adapter"
import { settingNames, type Settings as Chosen } from "@torpor/core/model/Thread"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import { toEnv } from "../../agents/claude/Environment.ts"
import { configured } from "../../agents/claude/Identity.ts"
import * as Program from "../../files/Program.ts"
import * as Settings from "./Settings.ts"

export type Listener = Pick<AgentProcess.Options, "onFrame" | "onEnd">
export type Started = Effect.Effect<AgentProcess.AgentProcess, AdapterError, Scope.Scope>

const protocol = ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
const reports = ["--include-partial-messages", "--include-hook-events", "--permission-prompt-tool=stdio"]
const flagOf = { model: "--model", thinking: "--effort", permissionMode: "--permission-mode" }

/** Each value is joined to its flag, so that none can be read as a flag itself. */
export const flagsOf = (settings: Chosen): ReadonlyArray<string> =>
  settingNames.flatMap((name) => (settings[name] ? `${flagOf[name]}=${settings[name]}` : []))

export const spawn = (
  command: ReadonlyArray<string>,
  { session, env, tree }: Omit<Launch, "emit">,
  flags: ReadonlyArray<string>,
  listener: Listener,
): Started => {
  const { settings } = Settings.start(session)
  const start = AgentProcess.spawn({
    command: [
      ...Program.pastTorpor(command, env, session.cwd),
      ...protocol,
      ...reports,
      ...flagsOf(settings),
      ...flags,
    ],
    cwd: session.cwd,
    env: toEnv(env),
    tree,
    secrets: () => ({ ...configured(env, session.cwd).env, ...AgentProcess.argumentsOf(command) }),
    onBadLine: constVoid,
    ...listener,
  })
  return Effect.andThen(Settings.validate(settings), start)
}
