/** What Codex reads as it starts. A spare stands for a cold start only while all of it is as it was. */
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as Files from "../../files/Files.ts"
import * as Program from "../../files/Program.ts"
import * as Stamp from "../../files/Stamp.ts"
import * as Tail from "../../files/Tail.ts"
import { home } from "./Identity.ts"
import * as CommandLine from "./Launch.ts"

interface Place {
  readonly env: Env
  readonly cwd: string
}

const configFiles = ({ env, cwd }: Place) => [
  join(home(env, cwd), "config.toml"),
  ...["config.toml", "managed_config.toml", "requirements.toml"].map((name) => join("/etc/codex", name)),
  ...Stamp.upwards(cwd).map((folder) => join(folder, ".codex", "config.toml")),
]

/** Whether any of the config files that hold in that folder has such a line. */
export const configures = (place: Place, line: RegExp): boolean =>
  configFiles(place).some((file) => line.test(Files.textOf(file)))

/**
 * What Codex may read once, as it starts. Instructions and skills it reads when it opens a thread. With a login in the
 * system's keyring there is no such list.
 */
export const startupFiles = (place: Place): ReadonlyArray<string> | undefined =>
  configures(place, /cli_auth_credentials_store\W+(keyring|auto)/)
    ? undefined
    : [...configFiles(place), ...["auth.json", ".env"].map((name) => join(home(place.env, place.cwd), name))]

/** There is no stamp where a change could go unseen: behind a wrapper, or with arguments of the user's. */
export const stamp = (command: ReadonlyArray<string>, like: Omit<Launch, "emit">): Effect.Effect<string | undefined> =>
  Effect.try(() => {
    const { env, session } = like
    const [name = ""] = CommandLine.command(command, like)
    const program = Program.locate(name, env, session.cwd)
    if (program === undefined || !basename(program).startsWith("codex")) return undefined
    if (command.slice(1).some((argument) => argument !== "app-server")) return undefined
    if (Tail.of(program, 2).toString() === "#!") return undefined
    const files = startupFiles({ env, cwd: session.cwd })
    return files && Stamp.of(program, ...files)
  }).pipe(Effect.orElseSucceed(() => undefined))
