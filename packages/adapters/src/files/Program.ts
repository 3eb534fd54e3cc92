/** Finds what a command would run, so that an adapter can skip an npm package's launcher. */
import { basename, dirname, join } from "node:path"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"
import * as Executable from "@torpor/core/process/Executable"
import * as Files from "./Files.ts"
import { upwards } from "./Stamp.ts"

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
  for (const found of Executable.candidates(name, env, cwd)) yield { ...found, isTorpor: isTorpor(found.real) }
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
