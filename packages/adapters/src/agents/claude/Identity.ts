/** Where a Claude Code process would send its requests, and as whom. None of it is secret. */
import { readFileSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import * as Schema from "effect/Schema"
import type { Env, Identity } from "@torpor/core/model/Thread"
import { Fields } from "@torpor/core/wire/Fields"
import * as Files from "../../files/Files.ts"
import { endpointOf } from "../Endpoint.ts"

/** The folder that holds the user's settings, transcripts and list of live sessions. */
export const configFolder = (env: Env, cwd: string): string =>
  resolve(cwd, env.CLAUDE_CONFIG_DIR || join(Files.home(env), ".claude"))

/** The file that holds the login, the MCP servers and what is known of each project. */
export const stateFile = (env: Env, cwd: string): string =>
  resolve(cwd, env.CLAUDE_CONFIG_DIR || Files.home(env), ".claude.json")

/** Where an administrator puts settings. */
export const managedFolder: string =
  process.platform === "darwin"
    ? "/Library/Application Support/ClaudeCode"
    : process.platform === "win32"
      ? String.raw`C:\Program Files\ClaudeCode`
      : "/etc/claude-code"

/** A later file wins over an earlier one. The last is the copy of what the organisation's server delivered. */
export const settingsFiles = (env: Env, cwd: string, managed: string = managedFolder): ReadonlyArray<string> => [
  join(configFolder(env, cwd), "settings.json"),
  join(cwd, ".claude/settings.json"),
  join(cwd, ".claude/settings.local.json"),
  join(managed, "managed-settings.json"),
  ...Files.list(join(managed, "managed-settings.d"))
    .filter((path) => /[\\/][^.\\/][^\\/]*\.json$/.test(path))
    .toSorted(),
  join(configFolder(env, cwd), "remote-settings.json"),
]

/** Each cloud provider, with the variables that override its endpoint and name its account. */
const providers = [
  ["bedrock", "ANTHROPIC_BEDROCK_BASE_URL", "AWS_PROFILE"],
  ["vertex", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID"],
  ["foundry", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"],
  ["mantle", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_PROFILE"],
  ["anthropic-aws", "ANTHROPIC_AWS_BASE_URL", "ANTHROPIC_AWS_WORKSPACE_ID"],
  ["anthropic-google-cloud", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL", "ANTHROPIC_GOOGLE_CLOUD_PROJECT"],
] as const

const isSelected = (provider: string, env: Env): boolean =>
  /^(1|true|yes|on)$/i.test(env[`CLAUDE_CODE_USE_${provider.toUpperCase().replaceAll("-", "_")}`] ?? "")

const readSettings = Files.reader(
  Schema.Struct({ env: Schema.optionalKey(Fields), apiKeyHelper: Schema.optionalKey(Schema.Unknown) }),
)

/** The file can hold megabytes of project history, so the login is cut out of it and the rest is never parsed. */
const loginIn = (file: Buffer): string | undefined => {
  const start = file.indexOf('"oauthAccount"')
  const login = start === -1 ? "" : file.toString("utf8", start, start + 8192)
  const ids = ["accountUuid", "organizationUuid"].flatMap(
    (key) => new RegExp(`"${key}"\\s*:\\s*"([\\w-]+)"`).exec(login)?.[1] ?? [],
  )
  return ids.length === 0 ? undefined : ids.join(" in ")
}

const readBytes = Option.liftThrowable((path: string) => readFileSync(path))
const login = Files.cached((path) => Option.match(readBytes(path), { onSome: loginIn, onNone: () => undefined }))

/** What the settings files say. Their variables win over the process's own. */
export const configured = (given: Env, cwd: string): { readonly env: Env; readonly hasKeyHelper: boolean } => {
  const settings = settingsFiles(given, cwd).map(readSettings).filter(Predicate.isNotUndefined)
  const env = settings.reduce<Env>((env, file) => ({ ...env, ...Rec.map(file.env ?? {}, String) }), given)
  return { env, hasKeyHelper: settings.some((file) => file.apiKeyHelper) }
}

const identityOf = (given: Env, cwd: string): Identity => {
  const { env, hasKeyHelper } = configured(given, cwd)

  const cloud = providers.find(([name]) => isSelected(name, env))
  const [provider = "anthropic", baseUrl = "ANTHROPIC_BASE_URL", cloudAccount] = cloud ?? []
  const endpoint = env[baseUrl] || (cloud ? undefined : "https://api.anthropic.com")

  // A key or token wins over the login. Only its kind is recorded, so that rotating it changes nothing.
  const hasKey = env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN || hasKeyHelper
  const credential = hasKey ? "an API key" : env.CLAUDE_CODE_OAUTH_TOKEN ? "an OAuth token" : undefined
  const account = cloudAccount ? env[cloudAccount] : (credential ?? login(stateFile(given, cwd)))

  return {
    provider,
    configFolder: configFolder(given, cwd),
    ...(endpoint && { endpoint: endpointOf(endpoint) }),
    ...(account && { account }),
  }
}

export const identify = (env: Env, cwd: string): Effect.Effect<Identity> => Effect.sync(() => identityOf(env, cwd))
