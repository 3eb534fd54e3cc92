import { randomUUID } from "node:crypto"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type { PlatformError } from "effect/PlatformError"

const isForbidden = ({ reason }: PlatformError) =>
  reason._tag === "PermissionDenied" ||
  (Predicate.hasProperty(reason.cause, "code") && (reason.cause.code === "EPERM" || reason.cause.code === "EBUSY"))

/**
 * Replaces a file by a complete copy, so that a crash or a full disk leaves the old contents. It is written in place
 * only where a copy cannot stand in for it: it has other hard links, is a mount point, or its folder or owner forbid it.
 */
export const replaceFile: (fs: FileSystem, file: string, text: string) => Effect.Effect<void, PlatformError> =
  Effect.fnUntraced(function* (fs, file, text) {
    yield* fs.access(file, { writable: true })
    const { mode, nlink, uid, gid } = yield* fs.stat(file)
    const inPlace = fs.writeFileString(file, text)
    if (Option.exists(nlink, (links) => links > 1)) return yield* inPlace

    const copy = join(dirname(file), `.${randomUUID()}.tmp`)
    const swap = Effect.gen(function* () {
      const handle = yield* fs.open(copy, { flag: "wx", mode: 0o600 })
      if (text !== "") yield* handle.writeAll(Buffer.from(text))
      yield* handle.sync
      if (Option.isSome(uid) && Option.isSome(gid)) yield* fs.chown(copy, uid.value, gid.value)
      yield* fs.chmod(copy, mode)
    }).pipe(Effect.scoped, Effect.andThen(fs.rename(copy, file)))
    yield* swap.pipe(
      Effect.onError(() => Effect.ignore(fs.remove(copy))),
      Effect.catchIf(isForbidden, () => inPlace),
    )
  })
