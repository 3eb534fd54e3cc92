/** Reads and tidies an agent's own files. They are small and local, so a synchronous read is the cheapest. */
import { existsSync, readdirSync, readFileSync, rmSync, type Stats, statSync } from "node:fs"
import { mkdtemp, rm } from "node:fs/promises"
import { homedir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Env } from "@torpor/core/model/Thread"
import * as Stamp from "./Stamp.ts"

/** The user's folder, as an agent with that environment finds it. On Windows, agents ignore the `HOME` that Git Bash sets. */
export const home = (env: Env): string => (process.platform === "win32" ? env.USERPROFILE : env.HOME) || homedir()

/** A new folder in that one, until the Scope closes. On Windows, a process that is just exiting may hold it a little longer. */
export const scratchIn = (parent: string): Effect.Effect<string, Error, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.tryPromise({ try: () => mkdtemp(join(parent, "torpor-")), catch: (error) => new Error(String(error)) }),
    (folder) => Effect.promise(() => rm(folder, { recursive: true, force: true, maxRetries: 10 })),
  )

/** Most of the files that could be there are not, and asking is far cheaper than an exception. */
export const ifThere =
  <A>(read: (path: string) => A) =>
  (path: string): Option.Option<A> =>
    existsSync(path) ? Option.liftThrowable(read)(path) : Option.none()

export const readText: (path: string) => Option.Option<string> = ifThere((path) => readFileSync(path, "utf8"))

/** A file that cannot be read has no text. */
export const textOf = (path: string): string => Option.getOrElse(readText(path), () => "")

/** What is at the path, if anything is and can be seen. */
export const stat = (path: string): Stats | undefined => Option.getOrUndefined(ifThere((file) => statSync(file))(path))

const readNames = ifThere((folder) => readdirSync(folder))

/** A reader of JSON files of one shape. It gives nothing for a file that is absent, unreadable or of another shape. */
export const reader = <A>(schema: Schema.Codec<A, unknown>): ((path: string) => A | undefined) => {
  const decode = Schema.decodeUnknownOption(Schema.fromJsonString(schema))
  return (path) => Option.getOrUndefined(Option.flatMap(readText(path), (text) => decode(text)))
}

/** The paths in a folder. A folder that cannot be read has none. */
export const list = (folder: string): ReadonlyArray<string> =>
  Option.getOrElse(readNames(folder), () => []).map((name) => join(folder, name))

/** Makes a change that nothing depends on. A failure is only logged. */
export const ifPossible = (change: () => void): Effect.Effect<void> =>
  Effect.ignore(Effect.try(change), { log: "Debug" })

/** Removes a file, link or folder, if it is there and can be removed. */
export const remove = (path: string): Effect.Effect<void> =>
  ifPossible(() => rmSync(path, { recursive: true, force: true }))

/** For a file that may be large: `read` runs again only once the file has changed. */
export const cached = <A>(read: (path: string) => A): ((path: string) => A) => {
  const known = new Map<string, { readonly version: string; readonly value: A }>()
  return (path) => {
    const version = Stamp.of(path)
    const last = known.get(path)
    const entry = last !== undefined && last.version === version ? last : { version, value: read(path) }
    known.set(path, entry)
    return entry.value
  }
}
