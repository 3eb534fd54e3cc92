/** Tells whether the files that an agent read at its start are still the same. */
import { stat } from "node:fs/promises"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"

/** A folder and all its parents. */
export const upwards = (folder: string): Array<string> =>
  dirname(folder) === folder ? [folder] : [folder, ...upwards(dirname(folder))]

const version = (file: string) =>
  stat(file, { bigint: true }).then(
    ({ ino, size, ctimeNs }) => [file, ino, size, ctimeNs].join(),
    () => file,
  )

/** It changes when any of the files is made, written, replaced or removed. */
export const of = (files: ReadonlyArray<string>): Effect.Effect<string> =>
  Effect.promise(async () => (await Promise.all(files.map(version))).join("\n"))
