import { readFile } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { Env } from "@torpor/core/model/Thread"
import { upwards } from "../../files/Stamp.ts"
import { home } from "./Identity.ts"

/**
 * What Codex may read once, as it starts. Instructions and skills it reads when it opens a thread. With a login in the
 * system's keyring there is no such list.
 */
export const startupFiles = ({
  env,
  cwd,
}: {
  env: Env
  cwd: string
}): Effect.Effect<ReadonlyArray<string> | undefined> =>
  Effect.promise(async () => {
    const files = [
      ...["config.toml", "auth.json", ".env"].map((name) => join(home(env, cwd), name)),
      ...["config.toml", "managed_config.toml", "requirements.toml"].map((name) => join("/etc/codex", name)),
      ...upwards(cwd).map((folder) => join(folder, ".codex", "config.toml")),
    ]
    const configs = files.filter((file) => file.endsWith(".toml")).map((file) => readFile(file, "utf8").catch(() => ""))
    return /cli_auth_credentials_store\W+(keyring|auto)/.test((await Promise.all(configs)).join("\n"))
      ? undefined
      : files
  })
