/** Finds what a command would run, so that an adapter can skip an npm package's launcher. */
import { accessSync, constants, realpathSync } from "node:fs"
import { basename, delimiter, dirname, join, resolve } from "node:path"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"
import * as Files from "./Files.ts"
import { upwards } from "./Stamp.ts"

/** The real path of an executable file. */
const executable = Files.ifThere((file) => {
  accessSync(file, constants.X_OK)
  return realpathSync.native(file)
})

/** No launcher or wrapper script is longer than this. */
const SCRIPT_BYTES = 8192

/** Torpor's own command, or a script that runs one of its drop-ins. Users put these in the place of `claude` and `codex`. */
const isTorpor = (file: string): boolean => {
  const script = (Files.stat(file)?.size ?? 0) <= SCRIPT_BYTES ? Files.textOf(file) : ""
  return (
    /^torpor(-claude|-codex)?(\.js)?$/.test(basename(file)) ||
    /^[^#\n]*\btorpor(\.js)?["']?[- ](claude|codex)\b/m.test(script)
  )
}

/** The programs by this name, with that `PATH` and in that folder. The first is the one that runs. */
function* candidates(name: string, env: Env, cwd: string) {
  for (const folder of name.includes("/") ? [""] : (env.PATH?.split(delimiter) ?? [])) {
    const path = resolve(cwd, folder, name)
    for (const real of Option.toArray(executable(path))) yield { path, real, isTorpor: isTorpor(real) }
  }
}

/** The program that this name runs or, where Torpor stands in for it, the next one on `PATH`. A shim needs to be run by `path`. */
export const find = (
  name: string,
  env: Env,
  cwd: string,
): { readonly path: string; readonly real: string } | undefined => {
  for (const found of candidates(name, env, cwd)) if (!found.isTorpor) return found
  return undefined
}

/** The real path of that program. */
export const locate = (name: string, env: Env, cwd: string): string | undefined => find(name, env, cwd)?.real

/** The same command, with the agent's path if its name would run Torpor. */
export const pastTorpor = ([name = "", ...args]: ReadonlyArray<string>, env: Env, cwd: string): Array<string> => {
  const [first] = candidates(name, env, cwd)
  return [(first?.isTorpor && find(name, env, cwd)?.path) || name, ...args]
}

const readManifest = Files.reader(
  Schema.Struct({
    name: Schema.String,
    bin: Schema.Union([Schema.String, Schema.Record(Schema.String, Schema.String)]),
  }),
)

/** The folder of the npm package `name`, if `program` is one of its `bin` entries. A user's own wrapper is not. */
export const packageOf = (program: string, name: string): string | undefined => {
  for (const root of upwards(dirname(program))) {
    const manifest = readManifest(join(root, "package.json"))
    if (manifest === undefined) continue
    const entries = typeof manifest.bin === "string" ? [manifest.bin] : Object.values(manifest.bin)
    return manifest.name === name && entries.some((entry) => join(root, entry) === program) ? root : undefined
  }
  return undefined
}
