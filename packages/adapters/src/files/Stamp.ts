/** Tells whether files are still the same. */
import { statSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"

/** A folder and all its parents. */
export const upwards = (folder: string): Array<string> =>
  dirname(folder) === folder ? [folder] : [folder, ...upwards(dirname(folder))]

const stat = Option.liftThrowable((path: string) => statSync(path, { bigint: true, throwIfNoEntry: false }))

/** A line for each file. It changes when the file is made, written, replaced or removed. */
export const of = (...files: ReadonlyArray<string>): string =>
  files
    .map((file) => {
      const found = Option.getOrUndefined(stat(file))
      return found === undefined ? file : `${file} ${found.ino} ${found.size} ${found.ctimeNs}`
    })
    .join("\n")

/**
 * Takes a stamp now, and gives the check that it is still the same, or nothing if there is no stamp. Call it before a
 * spare starts, so that a change during the start counts.
 */
export const watch = (stamp: Effect.Effect<string | undefined>): Effect.Effect<Effect.Effect<boolean> | undefined> =>
  Effect.map(stamp, (before) => (before === undefined ? undefined : Effect.map(stamp, (now) => now === before)))
