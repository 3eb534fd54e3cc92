/** The arguments with which a tab's agent is started again. */
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Schema from "effect/Schema"
import { Settings } from "@torpor/core/model/Thread"
import * as Arguments from "../../agents/claude/Arguments.ts"

/** What a tab knows of its agent's last process, besides the thread's record. */
export const Carried = Schema.Struct({
  sessionId: Schema.optional(Schema.String),
  /** For a new thread, if the tab's own is removed while it is unloaded. */
  settings: Settings,
  /** The effort that Claude Code chose by itself, for as long as neither it nor the model has changed. */
  defaultEffort: Schema.optional(Schema.String),
  /** The added folders that the user has said they trust. */
  folders: Schema.Array(Schema.String),
  servers: Schema.Array(Schema.String),
})
export type Carried = typeof Carried.Type

export const nothing: Carried = { settings: {}, folders: [], servers: [] }

export interface Wake {
  /** The flag that finds the session. */
  readonly session: string
  readonly cwd: string
  readonly settings: Settings
  readonly carried: Carried
  /** Whether a settings file names an effort, which may have changed the default since. */
  readonly isEffortConfigured: boolean
}

/** These act once, at the first start, or are given anew below. */
const notRepeated = [
  ...Arguments.sessionFlags,
  ...["--file", "--init", "--maintenance", "--name", "--prefill"],
  ...["--add-dir", "--dangerously-skip-permissions", "--effort", "--model", "--permission-mode"],
]

export const foldersIn = ({ flags }: Arguments.Arguments, cwd: string): ReadonlyArray<string> =>
  flags.flatMap(({ name, values }) => (name === "--add-dir" ? values.map((folder) => resolve(cwd, folder)) : []))

/**
 * With `--add-dir`, Claude Code asks again whether the folder is trusted. As a setting it does not, but then it loads nothing
 * from the folder, and only the last `--settings` counts.
 */
const folderFlags = (given: Arguments.Arguments, { cwd, carried }: Wake): ReadonlyArray<string> => {
  const hasNothingToLoad = (folder: string) => ![".claude", "CLAUDE.md"].some((name) => existsSync(join(folder, name)))
  const additionalDirectories = Arguments.has(given, "--settings") ? [] : carried.folders.filter(hasNothingToLoad)
  const others = [...new Set([...foldersIn(given, cwd), ...carried.folders])].filter(
    (folder) => !additionalDirectories.includes(folder),
  )
  const setting = `--settings=${JSON.stringify({ permissions: { additionalDirectories } })}`
  return [...others.map((folder) => `--add-dir=${folder}`), ...(additionalDirectories.length > 0 ? [setting] : [])]
}

/**
 * What a thread adds to the command line with which a user resumes it: its settings, where no flag says otherwise. A bypass of
 * permissions has to be asked for anew.
 */
export const withSettings = (
  given: Arguments.Arguments,
  { model, thinking, permissionMode }: Settings,
): ReadonlyArray<string> => {
  const isModeKept = permissionMode !== "bypassPermissions" && !Arguments.has(given, "--dangerously-skip-permissions")
  const flags = { "--model": model, "--effort": thinking, "--permission-mode": isModeKept ? permissionMode : undefined }
  return Object.entries(flags).flatMap(([name, value]) =>
    value && !Arguments.has(given, name) ? `${name}=${value}` : [],
  )
}

/** The prompt is left out, since it has run. The mode is always given, or that of the first start or the settings would return. */
export const toArguments = (given: Arguments.Arguments, wake: Wake): ReadonlyArray<string> => {
  const { session, settings, carried, isEffortConfigured } = wake
  const { model, thinking } = settings
  const couldBypass =
    Arguments.has(given, "--dangerously-skip-permissions") ||
    Arguments.valueOf(given, "--permission-mode") === "bypassPermissions"
  // A bypass that another client gave the thread is not for a tab that never had one.
  const isOthersBypass = settings.permissionMode === "bypassPermissions" && !couldBypass
  const permissionMode = (isOthersBypass ? carried.settings : settings).permissionMode ?? "default"
  // An effort that is given is shown in the heading, and no longer follows the model.
  const isDefaultEffort = thinking === carried.defaultEffort && model === carried.settings.model && !isEffortConfigured
  // A session that has been saved has its name, which the user may have changed.
  const name = session.startsWith("--resume") ? undefined : Arguments.valueOf(given, "--name")
  return [
    ...Arguments.flagsWithout(given, ...notRepeated),
    ...folderFlags(given, wake),
    ...(couldBypass ? ["--allow-dangerously-skip-permissions"] : []),
    ...(name === undefined ? [] : [`--name=${name}`]),
    ...(model === undefined ? [] : [`--model=${model}`]),
    ...(thinking === undefined || isDefaultEffort ? [] : [`--effort=${thinking}`]),
    `--permission-mode=${permissionMode}`,
    session,
  ]
}
