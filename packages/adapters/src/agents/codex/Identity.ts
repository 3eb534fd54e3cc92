/** Where Codex sends its requests, and as whom, read from the files that it reads. */
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Toml from "effect/encoding/Toml"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Env, Identity } from "@torpor/core/model/Thread"
import * as Files from "../../files/Files.ts"
import { endpointOf } from "../Endpoint.ts"

const Text = Schema.optionalKey(Schema.NullOr(Schema.String))

const Config = Schema.Struct({
  model_provider: Text,
  openai_base_url: Text,
  model_providers: Schema.optionalKey(Schema.Record(Schema.String, Schema.Struct({ base_url: Text }))),
})

const Auth = Schema.Struct({
  auth_mode: Text,
  OPENAI_API_KEY: Text,
  tokens: Schema.optionalKey(Schema.NullOr(Schema.Struct({ account_id: Text }))),
})

/** A key names no account, and one key may replace another. But a key that replaces a login is another payer. */
const accountOf = ({ auth_mode, OPENAI_API_KEY, tokens }: typeof Auth.Type) => {
  const login = auth_mode === "apikey" ? undefined : tokens?.account_id
  return login ?? (OPENAI_API_KEY ? "an API key" : undefined)
}

/** Codex's own folder, which holds its config, its login and its history. */
export const home = (env: Env, cwd: string): string => resolve(cwd, env.CODEX_HOME || join(Files.home(env), ".codex"))

/** A file that is absent or malformed sets nothing here. Codex itself names the fault when it starts. */
export const identify = (env: Env, cwd: string): Effect.Effect<Identity> =>
  Effect.sync(() => {
    const folder = home(env, cwd)
    const toml = Result.getOrUndefined(Toml.parse(Files.textOf(join(folder, "config.toml"))))
    const config = Schema.is(Config)(toml) ? toml : undefined
    const auth = Files.reader(Auth)(join(folder, "auth.json"))
    const provider = config?.model_provider ?? "openai"
    const url = provider === "openai" ? config?.openai_base_url : config?.model_providers?.[provider]?.base_url
    return Record.filter(
      { configFolder: folder, provider, endpoint: url && endpointOf(url), account: auth && accountOf(auth) },
      Predicate.isString,
    )
  })
