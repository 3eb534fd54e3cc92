/** How the client started Claude Code, and how a wake starts it again. */
import { randomUUID } from "node:crypto"
import { existsSync } from "node:fs"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import type { Session } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as Arguments from "../../../agents/claude/Arguments.ts"
import { ownEnv } from "../../../agents/claude/Environment.ts"
import { configFolder } from "../../../agents/claude/Identity.ts"
import * as Transcript from "../../../agents/claude/Transcript.ts"
import * as Files from "../../../files/Files.ts"
import * as Launch from "../Launch.ts"
import * as Settings from "../Settings.ts"
import type { Carried } from "./Memory.ts"

export interface Start {
  readonly program: string
  readonly args: Arguments.Arguments
  readonly env: Env
  readonly cwd: string
}

/** With these, a session is not saved, works in another folder, is reached from outside, or is not known by an id. */
const neverResumed = [
  "--no-session-persistence",
  "--worktree",
  "--await-claim",
  "--channels",
  "--dangerously-load-development-channels",
  "--remote-control",
  "--rewind-files",
  "--from-pr",
]

const hasMessages = (folder: string, cwd: string, sessionId: string): boolean =>
  Effect.runSync(Effect.orElseSucceed(Transcript.lastMessage({ folder, cwd, sessionId }), () => null)) !== null

/** The session that `--continue` should pick. Claude Code still picks by itself, and a resume that differs is refused. */
const latestSession = (folder: string, cwd: string): string | undefined =>
  Files.list(Transcript.projectOf(folder, cwd))
    .map((file) => ({ id: basename(file, ".jsonl"), time: Files.stat(file)?.mtimeMs ?? 0 }))
    .sort((one, other) => other.time - one.time)
    .find(({ id }) => Transcript.isSessionId(id) && hasMessages(folder, cwd, id))?.id

export interface Target {
  readonly sessionId: string
  readonly isNew: boolean
}

/** The session that the client's start holds. There is none if no wake could repeat it, or if Claude Code will refuse it. */
export const targetOf = ({ args, env, cwd }: Start): Target | undefined => {
  if (Arguments.has(args, ...neverResumed) || env.CLAUDE_CODE_SKIP_PROMPT_HISTORY) return undefined
  const folder = configFolder(env, cwd)
  if (Arguments.has(args, "--resume", "--continue")) {
    const source = Arguments.has(args, "--continue") ? latestSession(folder, cwd) : Arguments.valueOf(args, "--resume")
    if (source === undefined || !Transcript.isSessionId(source) || !hasMessages(folder, cwd, source)) return undefined
    if (!Arguments.has(args, "--fork-session")) return { sessionId: source, isNew: false }
  }
  const sessionId = Arguments.valueOf(args, "--session-id") ?? randomUUID()
  const isFree = Transcript.isSessionId(sessionId) && Transcript.locate({ folder, cwd, sessionId }) === undefined
  return isFree ? { sessionId, isNew: true } : undefined
}

/** The client's own flags. A new session is given its id, unless the client has chosen one. */
export const firstFlags = ({ args }: Start, sessionFlag: string): ReadonlyArray<string> => {
  const needsId = sessionFlag.startsWith("--session-id") && !Arguments.has(args, "--session-id")
  return [...Arguments.flagsWithout(args), ...(needsId ? [sessionFlag] : [])]
}

/** What is left of `--max-budget-usd`, which each process counts from zero. */
export const budgetLeft = ({ args }: Start, { spentUsd }: Carried): number | undefined =>
  Arguments.has(args, "--max-budget-usd") ? Number(Arguments.valueOf(args, "--max-budget-usd")) - spentUsd : undefined

/** These do something once, or set what may have changed since. */
const notRepeated = [
  ...Arguments.sessionFlags,
  "--init",
  "--maintenance",
  "--file",
  "--name",
  "--model",
  "--permission-mode",
  "--dangerously-skip-permissions",
  "--max-budget-usd",
]

/** The effort is left to the client's flags. As a flag of Torpor's, a model's default would outlast a change of model. */
export const wakeFlags = (start: Start, carried: Carried, session: Session, sessionFlag: string): Array<string> => {
  const { thinking: _, ...settings } = Settings.start(session).settings
  const budget = budgetLeft(start, carried)
  return [
    ...Arguments.flagsWithout(start.args, ...notRepeated),
    ...Launch.flagsOf(settings),
    ...(carried.mayBypass ? ["--allow-dangerously-skip-permissions"] : []),
    // The flag takes no zero. An agent that has used up its budget is unloaded only by force.
    ...(budget === undefined ? [] : [`--max-budget-usd=${Math.max(budget, Number.EPSILON)}`]),
    sessionFlag,
  ]
}

/** The files that the flags name and a wake would miss. A client may delete such a file once Claude Code has read it. */
export const missingFiles = ({ args }: Start): ReadonlyArray<string> =>
  args.flags
    .filter(({ name }) => /^--(settings|mcp-config|agents|plugin-dir|(append-)?system-prompt-file)$/.test(name))
    .flatMap(({ values }) => values.filter((value) => !value.trimStart().startsWith("{") && !existsSync(value)))

/** Whether the client has asked for the frames that tell when a session is idle. Torpor needs them too. */
export const wantsStateFrames = ({ env }: Start): boolean =>
  [env.CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS, env.CLAUDE_CODE_SDK_READS_SESSION_STATE].some((value) =>
    /^(1|true|yes|on)$/i.test(value ?? ""),
  )

/** Flags that came in a variable stay out of the process list. */
export const toCommand = (
  start: Start,
  flags: ReadonlyArray<string>,
  isWake: boolean,
): { readonly command: ReadonlyArray<string>; readonly env: Env } => {
  const isHidden = Arguments.FROM_ENV in start.env
  const env = {
    ...(isWake ? Rec.remove(start.env, "CLAUDE_CODE_RESUME_INTERRUPTED_TURN") : start.env),
    ...ownEnv,
    ...(!wantsStateFrames(start) && { CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1" }),
    ...(isHidden && { [Arguments.FROM_ENV]: JSON.stringify(flags) }),
  }
  return { command: [start.program, ...(isHidden ? ["--args-from-env"] : flags)], env }
}
