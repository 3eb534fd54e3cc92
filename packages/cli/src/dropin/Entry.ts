/** `torpor claude` and `torpor codex`: finds the real agent, and either stands in front of it or simply is it. */
import { basename, isAbsolute } from "node:path"
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as ClaudeArguments from "@torpor/adapters/agents/claude/Arguments"
import * as CodexArguments from "@torpor/adapters/agents/codex/Arguments"
import * as Program from "@torpor/adapters/files/Program"
import type { Values } from "@torpor/core/config/Config"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import { type Attempt, invalid } from "@torpor/core/model/TorporError"
import * as PassThrough from "@torpor/core/process/PassThrough"
import * as Tty from "@torpor/core/process/Tty"
import * as Sleep from "@torpor/core/relay/Sleep"
import * as Environment from "@torpor/core/thread/Environment"
import * as Output from "../terminal/Output.ts"

export type Name = "claude" | "codex"

const agents = { claude: "claude-code", codex: "codex" }

export interface Invocation {
  /** The real agent's program. It never leads back to Torpor. */
  readonly program: string
  /** All of the agent's arguments: those of its command in the config, and then the user's. */
  readonly args: ReadonlyArray<string>
  readonly home: Home.Home
  readonly config: Values
}

/** Serves the client until it or the agent has gone. The command then exits with `process.exitCode`. */
export type DropIn = (invocation: Invocation) => Attempt<void, Scope.Scope>

/** For each agent, the drop-in that understands these arguments, if one does. Its code is loaded only when it runs. */
const dropIns: Record<Name, (args: ReadonlyArray<string>) => (() => Promise<DropIn>) | undefined> = {
  claude: (args) => {
    const use = ClaudeArguments.useOf(ClaudeArguments.parse(ClaudeArguments.expand(args, Environment.ofProcess())))
    if (use === "terminal" && isatty(0) && isatty(1)) return async () => (await import("./Tab.ts")).run
    return use === "stream-json" ? async () => (await import("./StreamJson.ts")).run : undefined
  },
  codex: (args) => {
    const use = CodexArguments.useOf(args)
    return (
      use && (async () => (use._tag === "AppServer" ? await import("./Codex.ts") : await import("./CodexTab.ts")).run)
    )
  },
}

/** Counts the drop-ins above a process. It stops a loop through a wrapper in which `Program` cannot recognise Torpor. */
const DEPTH = "TORPOR_DEPTH"
const MAX_DEPTH = 8

/** VS Code runs a wrapper with the path of its own Claude Code before the arguments. */
const isPathOfClaude = (word: string): boolean =>
  isAbsolute(word) && (/^claude(\.exe)?$/.test(basename(word)) || word.includes("/claude/versions/"))

const findAgent = Effect.fnUntraced(function* (name: Name, given: ReadonlyArray<string>, config: Values) {
  const locate = (file: string) => Program.find(file, Environment.ofProcess(), process.cwd())?.path
  const [first = "", ...others] = given
  const isWrapper = name === "claude" && isPathOfClaude(first)
  const wrapped = isWrapper ? locate(first) : undefined
  if (wrapped !== undefined) return { program: wrapped, args: others }

  const [file, ...configured] = config.agents[agents[name]]?.command ?? [name]
  const program = locate(file)
  const fix = `Install it, or set agents.${agents[name]}.command in the config to its path.`
  if (program === undefined) return yield* invalid(`The real "${file}" was not found. ${fix}`)
  const depth = Number(process.env[DEPTH] ?? 0)
  if (depth >= MAX_DEPTH)
    return yield* invalid(`${program} starts Torpor again, so the real "${name}" was not found. ${fix}`)
  process.env[DEPTH] = String(depth + 1)
  return { program, args: [...configured, ...(isWrapper ? others : given)] }
})

/** With this variable, `torpor codex` is the server that a tab has started, and listens there. */
export const SERVE_TABS_AT = "TORPOR_CODEX_SOCKET"

const OFF = "Torpor unloads nothing yet. Turn it on with `torpor config set mode enforce`."

/** With `isHostNeeded`, it stands in front of the agent even if the mode is off. */
export const run: (
  name: Name,
  given: ReadonlyArray<string>,
  options?: { isHostNeeded: boolean },
) => Attempt<void, Scope.Scope> = Effect.fnUntraced(function* (name, given, options) {
  // A tab that fails to wake has never taken its terminal over again.
  const reset = Sleep.terminalReset()
  yield* Effect.addFinalizer((exit) => Effect.sync(() => reset && exit._tag === "Failure" && Tty.restore(reset)))
  const home = Home.fromEnv()
  const { values: config, problem } = yield* ConfigFile.read(home.configFile)
  const { program, args } = yield* findAgent(name, given, config)
  // Codex Desktop finds Torpor by this variable. The real Codex must not.
  if (name === "codex") delete process.env.CODEX_CLI_PATH
  const load = dropIns[name](args)
  const isOff = config.executionConnections.idleUnload.mode === "off"
  if (load !== undefined && (!isOff || options?.isHostNeeded || Sleep.isWaking() || SERVE_TABS_AT in process.env)) {
    const dropIn = yield* Effect.promise(load)
    return yield* dropIn({ program, args, home, config })
  }
  if (load !== undefined && isatty(2)) yield* Output.remark(problem?.message ?? OFF)
  return yield* PassThrough.run([program, ...args])
})
