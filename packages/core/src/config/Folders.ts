/** macOS and Windows take several spellings of one folder: with letters in another case, and on macOS with accents decomposed. */
import { realpathSync, statSync } from "node:fs"
import * as Option from "effect/Option"

const stat = Option.liftThrowable((path: string) => statSync(path, { bigint: true }))
const pathOnDisk = Option.liftThrowable((path: string) => realpathSync.native(path))

/** Whether both paths lead to one folder. Some network drives give every file the number 0. */
export const isSame = (one: string, other: string): boolean =>
  one === other ||
  Option.exists(Option.all([stat(one), stat(other)]), ([a, b]) => a.ino !== 0n && a.ino === b.ino && a.dev === b.dev)

const folded = (path: string) => path.normalize().toLowerCase()

/** A real path as the disk spells it. Only the spelling changes: Windows would also turn a mapped drive into its server's path. */
export const spelledAsOnDisk = (path: string): string =>
  pathOnDisk(path).pipe(
    Option.filter((found) => folded(found) === folded(path)),
    Option.getOrElse(() => path),
  )
