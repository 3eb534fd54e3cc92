/** Claude Code's command line, read as Claude Code reads it. */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"

export interface Flag {
  /** Its long name, such as `--resume` for `-r`. */
  readonly name: string
  readonly values: ReadonlyArray<string>
  /** The arguments as they were given. */
  readonly words: ReadonlyArray<string>
}

export interface Arguments {
  readonly flags: ReadonlyArray<Flag>
  /** A prompt, or a subcommand and its arguments. */
  readonly positionals: ReadonlyArray<string>
  /** Whether an unknown flag is followed by a word, which may be its value or a prompt. It is taken for a value. */
  readonly isAmbiguous: boolean
}

const longNames = (names: string) => new Set(names.split(/\s+/).map((name) => `--${name}`))

const takeNoValue = longNames(`allow-account-switch allow-dangerously-skip-permissions await-claim await-initialize
  ax-screen-reader background bare brief chrome continue dangerously-skip-permissions debug-to-stderr desktop
  disable-slash-commands exclude-dynamic-system-prompt-sections fork-session forward-subagent-text help ide
  include-hook-events include-partial-messages init init-only maintenance no-chrome no-session-persistence print
  replay-user-messages restricted safe-mode session-mirror strict-mcp-config tmux verbose version`)
const takeOneValue =
  longNames(`agent agents append-system-prompt append-system-prompt-file autocompact debug-file effort
  environment fallback-model input-format json-schema max-budget-usd max-thinking-tokens max-turns model name
  output-format permission-mode permission-prompt-tool permission-prompts plugin-dir plugin-url prefill
  remote-control-session-name-prefix resume-drops-turn resume-session-at sdk-url session-id setting-sources settings
  system-prompt system-prompt-file system-prompt-snapshot thinking`)
const takeManyValues = longNames("add-dir allowed-tools betas channels disallowed-tools file mcp-config tools")
const mayTakeValue = longNames("cloud debug from-pr prompt-suggestions remote-control resume teleport worktree")

const aliases: Partial<Record<string, string>> = {
  "-c": "--continue",
  "-d": "--debug",
  "-h": "--help",
  "-n": "--name",
  "-p": "--print",
  "-r": "--resume",
  "-v": "--version",
  "-w": "--worktree",
  "--allowedTools": "--allowed-tools",
  "--disallowedTools": "--disallowed-tools",
  "--bg": "--background",
  "--rc": "--remote-control",
  "--remote": "--cloud",
}

const isFlag = (word: string): boolean => word.startsWith("-") && word !== "-"

export const parse = (args: ReadonlyArray<string>): Arguments => {
  const rest = [...args]
  const flags: Array<Flag> = []
  const positionals: Array<string> = []
  let isAmbiguous = false
  const takeValues = (most: number) => {
    const untilFlag = rest.findIndex(isFlag)
    return rest.splice(0, Math.min(most, untilFlag === -1 ? Infinity : untilFlag))
  }

  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--") positionals.push(...rest.splice(0))
    else if (!isFlag(word)) positionals.push(word)
    else {
      // A value may be joined to its flag: `--resume=ID`, or `-rID`.
      const [, given = word, joined] = /^(--[^=]+)=(.*)$/s.exec(word) ?? /^(-[^-])(.+)$/s.exec(word) ?? []
      const name = aliases[given] ?? given
      if (joined === undefined) {
        const required = takeOneValue.has(name) || takeManyValues.has(name) ? rest.splice(0, 1) : []
        const most = takeManyValues.has(name) ? Infinity : takeOneValue.has(name) || takeNoValue.has(name) ? 0 : 1
        const optional = takeValues(most)
        isAmbiguous ||= most === 1 && optional.length > 0 && !mayTakeValue.has(name)
        flags.push({ name, values: [...required, ...optional], words: [word, ...required, ...optional] })
      } else if (takeNoValue.has(name) && !given.startsWith("--")) rest.unshift(given, `-${joined}`)
      else flags.push({ name, values: [joined], words: [word] })
    }
  }
  return { flags, positionals, isAmbiguous }
}

const decodeList = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Array(Schema.String)))

export const FROM_ENV = "CLAUDE_CODE_ARGS_FROM_ENV"

/** The arguments of a program that keeps them out of the process list, by passing them in a variable. */
export const expand = (args: ReadonlyArray<string>, env: Env): ReadonlyArray<string> =>
  args.length === 1 && args[0] === "--args-from-env" ? Option.getOrElse(decodeList(env[FROM_ENV]), () => args) : args

export const has = ({ flags }: Arguments, ...names: ReadonlyArray<string>): boolean =>
  flags.some(({ name }) => names.includes(name))

/** Of a flag that is repeated, the last one counts. */
export const valueOf = ({ flags }: Arguments, name: string): string | undefined =>
  flags.findLast((flag) => flag.name === name)?.values[0]

/** The flags as they were given, but for those names. Put any prompt after `--`, or the last flag may take it. */
export const flagsWithout = ({ flags }: Arguments, ...names: ReadonlyArray<string>): ReadonlyArray<string> =>
  flags.flatMap(({ name, words }) => (names.includes(name) ? [] : words))

/** What picks the session at a start. Given again at a wake, these would fail, fork the session, or drop its later turns. */
export const sessionFlags: ReadonlyArray<string> = [
  ...longNames("resume continue session-id fork-session resume-session-at resume-drops-turn from-pr"),
]

const subcommands =
  `accept-program agents attach auth auto-mode daemon doctor gateway import install kill logs mcp plugin
  plugins purge rc remote-control respawn rm setup-token stop ultrareview update upgrade`.split(/\s+/)

/** With these, Claude Code exits at once, or its conversation lives somewhere else. */
const holdNoConversation = longNames(
  "help version init-only background cloud desktop environment sdk-url teleport tmux",
)

/** What Claude Code is started for: a program's conversation, its terminal UI, or anything else, such as a login or one run. */
export const useOf = (args: Arguments): "stream-json" | "terminal" | "other" => {
  if (has(args, ...holdNoConversation) || subcommands.includes(args.positionals[0] ?? "")) return "other"
  const formats = ["--input-format", "--output-format"].map((name) => valueOf(args, name))
  if (formats.every((format) => format === "stream-json"))
    return args.positionals.length === 0 ? "stream-json" : "other"
  return has(args, "--print", "--input-format", "--output-format") || args.isAmbiguous ? "other" : "terminal"
}
