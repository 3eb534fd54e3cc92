/** Starts a Claude Code process that speaks stream-json on stdio. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { Launch } from "@torpor/core/adapter/Adapter"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import { toEnv } from "../../agents/claude/Environment.ts"
import { configured } from "../../agents/claude/Identity.ts"
import type { Listener, Started } from "./Connection.ts"
import * as Settings from "./Settings.ts"

export const spawn = (
  command: ReadonlyArray<string>,
  { session, env, tree }: Omit<Launch, "emit">,
  flags: ReadonlyArray<string>,
  listener: Listener,
): Started =>
  Effect.flatMap(Settings.toArguments(Settings.start(session).settings), (common) =>
    AgentProcess.spawn({
      command: [...command, ...common, ...flags],
      cwd: session.cwd,
      env: toEnv(env),
      tree,
      secrets: () => ({ ...configured(env, session.cwd).env, ...AgentProcess.argumentsOf(command) }),
      onBadLine: constVoid,
      ...listener,
    }),
  )
