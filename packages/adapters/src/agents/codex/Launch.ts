/** The command line that starts the app-server. */
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import type { Launch } from "@torpor/core/adapter/Adapter"
import * as Program from "../../files/Program.ts"

const targets: Partial<Record<string, string>> = {
  "linux-x64": "x86_64-unknown-linux-musl",
  "linux-arm64": "aarch64-unknown-linux-musl",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
}

/** The binary that npm's `codex` would start. That launcher costs a start of Node, and only adds hints for updates. */
const native = Effect.fnUntraced(
  function* (name: string, { env, session }: Omit<Launch, "emit">) {
    const platform = `${process.platform}-${process.arch}`
    const target = targets[platform]
    const program = yield* Program.locate(name, env, session.cwd)
    if (target === undefined || program === undefined) return undefined
    if ((yield* Program.packageOf(program, "@openai/codex")) === undefined) return undefined
    const manifest = yield* Effect.try(() => createRequire(program).resolve(`@openai/codex-${platform}/package.json`))
    return yield* Program.executable(join(dirname(manifest), "vendor", target, "bin", "codex"))
  },
  Effect.orElseSucceed(() => undefined),
)

export const command = (
  [name = "", ...args]: ReadonlyArray<string>,
  launch: Omit<Launch, "emit">,
): Effect.Effect<Array<string>> =>
  Effect.map(native(name, launch), (binary = name) => [
    binary,
    ...args,
    ...(args.includes("app-server") ? [] : ["app-server"]),
    // The user's config may keep the environment from commands. A job that left its parent is found by the marker alone.
    ...Object.entries(launch.tree.env).flatMap(([key, value]) => [
      "-c",
      `shell_environment_policy.set.${key}=${JSON.stringify(value)}`,
    ]),
  ])
