/** Where a Claude Code process would send its requests, and as whom. None of it is secret. */
import { readFile, stat } from "node:fs/promises"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import * as Schema from "effect/Schema"
import type { Env, Identity } from "@torpor/core/thread/Thread"
import { endpointOf } from "../wire/Endpoint.ts"
import * as Files from "./Files.ts"
import { Fields } from "./Wire.ts"

const home = (env: Env): string => env.HOME || homedir()

/** The folder that holds the user's settings, transcripts and list of live sessions. */
export const configFolder = (env: Env, cwd: string): string =>
  resolve(cwd, env.CLAUDE_CONFIG_DIR || join(home(env), ".claude"))

/** Each cloud provider, with the variables that select it, override its endpoint, and name its account. */
const providers = [
  ["bedrock", "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", "AWS_PROFILE"],
  ["vertex", "CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID"],
  ["foundry", "CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"],
  ["mantle", "CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_PROFILE"],
  ["anthropic-aws", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL", "ANTHROPIC_AWS_WORKSPACE_ID"],
  [
    "anthropic-google-cloud",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
    "ANTHROPIC_GOOGLE_CLOUD_PROJECT",
  ],
] as const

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

/** Every send asks for the login, so each file is read again only once it has changed. */
const logins = new Map<string, { readonly version: string; readonly login: string | undefined }>()

const login = (env: Env, cwd: string): Effect.Effect<string | undefined> =>
  Effect.tryPromise(async () => {
    const path = resolve(cwd, env.CLAUDE_CONFIG_DIR || home(env), ".claude.json")
    const { ino, size, ctimeMs } = await stat(path)
    const version = `${ino} ${size} ${ctimeMs}`
    if (logins.get(path)?.version !== version) logins.set(path, { version, login: loginIn(await readFile(path)) })
    return logins.get(path)?.login
  }).pipe(Effect.orElseSucceed(() => undefined))

export const identify: (env: Env, cwd: string) => Effect.Effect<Identity> = Effect.fnUntraced(function* (given, cwd) {
  const folder = configFolder(given, cwd)
  // Variables in the settings files win over the process's own, and later files over earlier ones.
  const settings = [
    join(folder, "settings.json"),
    join(cwd, ".claude/settings.json"),
    join(cwd, ".claude/settings.local.json"),
  ]
    .map(readSettings)
    .filter(Predicate.isNotUndefined)
  const env = settings.reduce<Env>((env, file) => ({ ...env, ...Rec.map(file.env ?? {}, String) }), given)

  const cloud = providers.find(([, toggle]) => /^(1|true|yes|on)$/i.test(env[toggle] ?? ""))
  const [provider = "anthropic", , baseUrl = "ANTHROPIC_BASE_URL", cloudAccount] = cloud ?? []
  const endpoint = env[baseUrl] || (cloud ? undefined : "https://api.anthropic.com")

  // A key or token wins over the login. Only its kind is recorded, so that rotating it changes nothing.
  const hasKey = env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN || settings.some((file) => file.apiKeyHelper)
  const credential = hasKey ? "an API key" : env.CLAUDE_CODE_OAUTH_TOKEN ? "an OAuth token" : undefined
  const account = cloudAccount ? env[cloudAccount] : (credential ?? (yield* login(given, cwd)))

  return {
    provider,
    configFolder: folder,
    ...(endpoint && { endpoint: endpointOf(endpoint) }),
    ...(account && { account }),
  }
})
