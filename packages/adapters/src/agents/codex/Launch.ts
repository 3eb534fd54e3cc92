/** The command line that starts the app-server. */
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import * as Option from "effect/Option"
import type { Launch } from "@torpor/core/adapter/Adapter"
import * as Program from "../../files/Program.ts"

const targets: Partial<Record<string, string>> = {
  "linux-x64": "x86_64-unknown-linux-musl",
  "linux-arm64": "aarch64-unknown-linux-musl",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
}

/** The binary that npm's `codex` would start. That launcher costs a start of Node, and only adds hints for updates. */
const native = (name: string, { env, session }: Omit<Launch, "emit">): string | undefined => {
  const platform = `${process.platform}-${process.arch}`
  const target = targets[platform]
  const program = Program.locate(name, env, session.cwd)
  if (target === undefined || program === undefined || !Program.packageOf(program, "@openai/codex")) return undefined
  const manifest = Option.liftThrowable(createRequire(program).resolve)(`@openai/codex-${platform}/package.json`)
  if (Option.isNone(manifest)) return undefined
  return Program.locate(join(dirname(manifest.value), "vendor", target, "bin", "codex"), env, session.cwd)
}

export const command = ([name = "", ...args]: ReadonlyArray<string>, launch: Omit<Launch, "emit">): Array<string> => [
  ...Program.pastTorpor([native(name, launch) ?? name], launch.env, launch.session.cwd),
  ...args,
  ...(args.includes("app-server") ? [] : ["app-server"]),
  // The user's config may keep the environment from commands. A job that left its parent is found by the marker alone.
  ...Object.entries(launch.tree.env).flatMap(([key, value]) => [
    "-c",
    `shell_environment_policy.set.${key}=${JSON.stringify(value)}`,
  ]),
]
