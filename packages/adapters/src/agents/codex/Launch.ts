/** The command line that starts the app-server. */
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import * as Option from "effect/Option"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as Files from "../../files/Files.ts"
import * as Program from "../../files/Program.ts"

/** The binary that npm's `codex` would start. That launcher costs a start of Node, and only adds hints for updates. */
export const native = (name: string, env: Env, cwd: string): string | undefined => {
  const program = Program.locate(name, env, cwd)
  if (program === undefined || !Program.packageOf(program, "@openai/codex")) return undefined
  const resolve = Option.liftThrowable(createRequire(program).resolve)
  const manifest = Option.getOrUndefined(resolve(`@openai/codex-${process.platform}-${process.arch}/package.json`))
  // Each platform's package holds one target.
  const [target] = manifest === undefined ? [] : Files.list(join(dirname(manifest), "vendor"))
  return target && Program.locate(join(target, "bin", "codex"), env, cwd)
}

export const command = ([name = "", ...args]: ReadonlyArray<string>, launch: Omit<Launch, "emit">): Array<string> => [
  ...Program.pastTorpor([native(name, launch.env, launch.session.cwd) ?? name], launch.env, launch.session.cwd),
  ...args,
  ...(args.includes("app-server") ? [] : ["app-server"]),
  // The user's config may keep the environment from commands. A job that left its parent is found by the marker alone.
  ...Object.entries(launch.tree.env).flatMap(([key, value]) => [
    "-c",
    `shell_environment_policy.set.${key}=${JSON.stringify(value)}`,
  ]),
]
