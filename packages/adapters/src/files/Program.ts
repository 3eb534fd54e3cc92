/** Finds what a command would run, so that an adapter can skip an npm package's launcher. */
import { accessSync, constants, realpathSync } from "node:fs"
import { delimiter, dirname, join, resolve } from "node:path"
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

/** The real path of the program that this name runs, with that `PATH` and in that folder. */
export const locate = (name: string, env: Env, cwd: string): string | undefined => {
  for (const folder of name.includes("/") ? [""] : (env.PATH?.split(delimiter) ?? [])) {
    const found = executable(resolve(cwd, folder, name))
    if (Option.isSome(found)) return found.value
  }
  return undefined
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
