/** Codex's command line: which of its uses Torpor can stand in for. */
import { parseArgs, type ParseArgsConfig } from "node:util"
import * as Option from "effect/Option"

export type Use =
  | { readonly _tag: "AppServer" }
  /** The terminal UI. `args` are those given, without the folder and without a `--remote` that names Torpor's server. */
  | { readonly _tag: "Terminal"; readonly args: ReadonlyArray<string>; readonly folder: string | undefined }
  /** The terminal UI, with an option that it would drop or refuse when it is attached to a server. */
  | { readonly _tag: "Detached"; readonly option: string }

const value = { type: "string", multiple: true } as const

/** All that take a value are listed, so that no value is taken for a subcommand. */
const options: ParseArgsConfig["options"] = {
  config: { ...value, short: "c" },
  image: { ...value, short: "i" },
  model: { ...value, short: "m" },
  profile: { ...value, short: "p" },
  sandbox: { ...value, short: "s" },
  cd: { ...value, short: "C" },
  "ask-for-approval": { ...value, short: "a" },
  ...Object.fromEntries(
    `enable disable remote remote-auth-token-env env local-provider add-dir listen code-mode-host startup-client-info
    cloud-skills-snapshot`
      .split(/\s+/)
      .map((name) => [name, value]),
  ),
}

const names = (list: string) => new Set(list.split(/\s+/))

const otherCommands =
  names(`agents app app-server apply a archive cloud completion debug delete doctor e exec exec-server
  execpolicy features help login logout mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue remote-control
  responses-api-proxy review sandbox stdio-to-uds unarchive update`)

/** Those that make it no use of a server at all, and those of `app-server` after which it speaks something else. */
const otherUses = names("help h version V cloud remote startup-oauth print-startup-config")

const passedOn = names("image model cd enable disable search no-alt-screen last all include-non-interactive")

/** These are passed on for a new thread only. */
const permissions = names("sandbox ask-for-approval approve-for-me yolo dangerously-bypass-approvals-and-sandbox")

const tokensOf = Option.liftThrowable(
  (args: ReadonlyArray<string>) => parseArgs({ args: [...args], options, strict: false, tokens: true }).tokens,
)

export const useOf = (args: ReadonlyArray<string>): Use | undefined => {
  const tokens = Option.getOrElse(tokensOf(args), () => [])
  const [command = "", subcommand] = tokens.flatMap((token) => (token.kind === "positional" ? token.value : []))
  const given = tokens.flatMap((token) => (token.kind === "option" ? token : []))
  // On leaving, the UI prints a command that names its server.
  const own = given.filter(({ name, value = "" }) => name === "remote" && /\/codex-[0-9a-f]{12}\.sock$/.test(value))
  const flags = given.filter((flag) => !own.includes(flag))
  if (flags.some(({ name }) => otherUses.has(name))) return undefined

  if (command === "app-server") {
    const isStdio = flags.every(({ name, value }) => name !== "listen" || value === "stdio://")
    return subcommand === undefined && isStdio ? { _tag: "AppServer" } : undefined
  }
  if (otherCommands.has(command)) return undefined

  const isNew = command !== "resume" && command !== "fork"
  const lost = flags.find(({ name }) => !passedOn.has(name) && !(isNew && permissions.has(name)))
  if (lost !== undefined) return { _tag: "Detached", option: lost.rawName }
  const folders = flags.filter(({ name }) => name === "cd")
  const taken = [...own, ...folders].flatMap(({ index, inlineValue }) => (inlineValue ? [index] : [index, index + 1]))
  return { _tag: "Terminal", args: args.filter((_, index) => !taken.includes(index)), folder: folders.at(-1)?.value }
}
