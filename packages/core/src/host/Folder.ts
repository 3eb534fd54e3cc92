/** The folder that a thread works in. */
import { isAbsolute } from "node:path"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Folders from "../config/Folders.ts"
import { type Attempt, invalid } from "../model/TorporError.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Services } from "../thread/Services.ts"
import { unloadIfSafe } from "./Unloading.ts"

/** A folder is recorded by its real path, as agents record it. */
export const realFolder: (services: Services, fs: FileSystem, cwd: string) => Attempt<string> = Effect.fnUntraced(
  function* ({ isDirectory }, fs, cwd) {
    if (!isAbsolute(cwd)) return yield* invalid(`The folder ${cwd} must be an absolute path: the host has its own.`)
    if (!(yield* isDirectory(cwd))) return yield* invalid(`The folder ${cwd} does not exist.`)
    const real = yield* Effect.mapError(fs.realPath(cwd), ({ message }) => invalid(`The folder ${cwd}: ${message}`))
    return Folders.spelledAsOnDisk(real)
  },
)

export const move: (actor: Actor, fs: FileSystem, to: string, ofFolder?: boolean) => Attempt<void> = Effect.fnUntraced(
  function* (actor, fs, to, ofFolder = false) {
    const from = actor.snapshot().thread.cwd
    const cwd = to === from ? from : yield* realFolder(actor.services, fs, to)
    if (cwd === Folders.spelledAsOnDisk(from) || cwd === from) return
    yield* unloadIfSafe(actor, "manual")
    const note = `The thread has moved from ${from} to ${cwd}.`
    yield* actor.ask({ _tag: "Amend", change: { cwd, ofFolder }, note, needsNoAgent: true })
  },
)
