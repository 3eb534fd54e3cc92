/** What Claude Code reads as it starts. A spare stands for a cold start only while all of it is as it was. */
import { hash } from "node:crypto"
import { join, resolve } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"
import { Fields } from "@torpor/core/wire/Fields"
import * as Files from "../../files/Files.ts"
import * as Program from "../../files/Program.ts"
import * as Stamp from "../../files/Stamp.ts"
import { configFolder, managedFolder, settingsFiles, stateFile } from "./Identity.ts"

/** What a config folder, or a project's `.claude`, holds for the agent. Most of the rest changes with every turn. */
const inputs = [
  "settings.json",
  "settings.local.json",
  ".credentials.json",
  "policy-limits.json",
  "plugins/installed_plugins.json",
  "CLAUDE.md",
  "agents",
  "commands",
  "output-styles",
  "rules",
  "skills",
  "workflows",
]
const projectInputs = [".mcp.json", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"]
const macProfiles = "/Library/Managed Preferences"
/** On macOS the login is kept here, and not in `.credentials.json`. */
const KEYCHAIN = "Library/Keychains/login.keychain-db"

/** Deep enough for `skills/NAME/hooks/hooks.json`, and an end to a loop of links. */
const DEPTH = 4

/** A line for each file at or under the path, which changes when the file does. */
const stamps = (path: string, depth = DEPTH): ReadonlyArray<string> => {
  const found = Files.stat(path)
  if (found === undefined) return []
  if (!found.isDirectory()) return [Stamp.of(path)]
  const children = depth === 0 ? [] : Files.list(path).filter((child) => !/\/(\.git|node_modules)$/.test(child))
  return children.flatMap((child) => stamps(child, depth - 1))
}

/** A git worktree also takes settings from its main checkout. */
const mainCheckout = (folder: string): ReadonlyArray<string> => {
  const link = Files.stat(join(folder, ".git"))?.isFile() && Files.textOf(join(folder, ".git"))
  const main = link ? /^gitdir: (.+)\/\.git\/worktrees\//.exec(link)?.[1] : undefined
  return main === undefined ? [] : [resolve(folder, main)]
}

const readState = Files.reader(
  Schema.StructWithRest(Schema.Struct({ projects: Schema.optionalKey(Schema.Record(Schema.String, Fields)) }), [
    Fields,
  ]),
)
const matters = /mcp(json)?servers$|^(allowedTools|hasTrustDialogAccepted|oauthAccount|primaryApiKey|env)$/i
const relevant = (fields: Fields) =>
  Rec.filter(fields, (value, key) => matters.test(key) && !["{}", "[]", "false"].includes(JSON.stringify(value)))

/** Every Claude Code process rewrites `.claude.json`, so only its servers, trust and login are compared. */
const digestOfState = Files.cached((path) => {
  const state = readState(path) ?? {}
  const projects = Rec.filter(Rec.map(state.projects ?? {}, relevant), (kept) => !Rec.isEmptyRecord(kept))
  return hash("sha256", JSON.stringify([relevant(state), projects]))
})

/**
 * A spare would run the user's Setup hooks, and their SessionEnd hooks if it is never used. Any plugin may bring either.
 * With hooks turned off, nothing would hold it.
 */
const rulesOutSpares = Schema.is(
  Schema.Union([
    Schema.Struct({ hooks: Schema.Struct({ Setup: Schema.NonEmptyArray(Schema.Unknown) }) }),
    Schema.Struct({ hooks: Schema.Struct({ SessionEnd: Schema.NonEmptyArray(Schema.Unknown) }) }),
    Schema.Struct({ enabledPlugins: Fields.check(Schema.makeFilter((all) => Object.values(all).some(Boolean))) }),
    Schema.Struct({ disableAllHooks: Schema.Literal(true) }),
    Schema.Struct({ allowManagedHooksOnly: Schema.Literal(true) }),
  ]),
)
const readFields = Files.reader(Fields)

/** A wrapper or a version manager's shim could add flags, or start another version tomorrow. */
const isClaudeItself = (program: string): boolean =>
  /\/(claude(\.exe)?|claude\/versions\/[^/]+)$/.test(program) && (Files.stat(program)?.size ?? 0) > 2 ** 24

/** A value that changes whenever a cold start would differ, or nothing where a spare can never stand for one. */
export const stamp: (command: ReadonlyArray<string>, env: Env, cwd: string) => Effect.Effect<string | undefined> =
  Effect.fnUntraced(function* ([name = "", ...flags], env, cwd) {
    const program = Program.locate(name, env, cwd)
    // Flags may name files, or a `--settings` that the gate's would replace.
    if (flags.length > 0 || program === undefined || !isClaudeItself(program)) return undefined

    const config = configFolder(env, cwd)
    const folders = Stamp.upwards(cwd).flatMap((folder) => [folder, ...mainCheckout(folder)])
    const homes = [config, ...folders.map((folder) => join(folder, ".claude"))]
    const files = [
      program,
      managedFolder,
      macProfiles,
      join(Files.home(env), KEYCHAIN),
      ...homes.flatMap((home) => inputs.map((input) => join(home, input))),
      ...folders.flatMap((folder) => projectInputs.map((input) => join(folder, input))),
    ].flatMap((path) => stamps(path))

    const settings = [...settingsFiles(env, cwd), ...homes.map((home) => join(home, "settings.local.json"))]
    // A cold start asks the organisation's server for its policy, and no file here tells that it has changed.
    const hasServedPolicy = !Rec.isEmptyRecord(readFields(join(config, "remote-settings.json")) ?? {})
    const hasPlugin = env.CLAUDE_CODE_PLUGIN_DIRS || files.some((line) => line.includes("/.claude-plugin/"))
    const hasProfile = files.some((line) => line.includes("/com.anthropic.claudecode.plist "))
    if (hasServedPolicy || hasProfile || hasPlugin || settings.map(readFields).some(rulesOutSpares)) return undefined

    const today = new Date(yield* Clock.currentTimeMillis).toDateString()
    return [today, digestOfState(stateFile(env, cwd)), ...files].join("\n")
  })
