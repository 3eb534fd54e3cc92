/** Finds what a command would run, so that an adapter can skip an npm package's launcher. */
import { access, constants, readFile, realpath } from "node:fs/promises"
import { delimiter, dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"

/** The real path of an executable file. */
export const executable = (file: string): Effect.Effect<string | undefined> =>
  Effect.tryPromise(() => access(file, constants.X_OK).then(() => realpath(file))).pipe(
    Effect.orElseSucceed(() => undefined),
  )

/** The real path of the program that this name runs, with that `PATH` and in that folder. */
export const locate: (name: string, env: Env, cwd: string) => Effect.Effect<string | undefined> = Effect.fnUntraced(
  function* (name, env, cwd) {
    for (const folder of name.includes("/") ? [""] : (env.PATH?.split(delimiter) ?? [])) {
      const found = yield* executable(resolve(cwd, folder, name))
      if (found !== undefined) return found
    }
    return undefined
  },
)

const decodeManifest = Schema.decodeEffect(
  Schema.fromJsonString(
    Schema.Struct({
      name: Schema.String,
      bin: Schema.Union([Schema.String, Schema.Record(Schema.String, Schema.String)]),
    }),
  ),
)

/** The folder of the npm package `name`, if `program` is one of its `bin` entries. A user's own wrapper is not. */
export const packageOf: (program: string, name: string) => Effect.Effect<string | undefined> = Effect.fnUntraced(
  function* (program, name) {
    for (let root = dirname(program); root !== dirname(root); root = dirname(root)) {
      const manifest = yield* Effect.tryPromise(() => readFile(join(root, "package.json"), "utf8")).pipe(
        Effect.flatMap(decodeManifest),
        Effect.option,
      )
      if (Option.isNone(manifest)) continue
      const { bin } = manifest.value
      const launches = (typeof bin === "string" ? [bin] : Object.values(bin)).some((_) => join(root, _) === program)
      return manifest.value.name === name && launches ? root : undefined
    }
    return undefined
  },
)
