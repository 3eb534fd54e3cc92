import { existsSync, lstatSync, readlinkSync, realpathSync, watch } from "node:fs"
import { basename, dirname, resolve } from "node:path"
import type * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

const MAX_LINKS = 8

/** The entries whose change can change the file: its first missing folder, or itself and what it links to. */
const entries = (path: string, links = 0): ReadonlyArray<string> => {
  if (!existsSync(dirname(path))) return entries(dirname(path), links)
  if (links === MAX_LINKS || !lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return [path]
  return [path, ...entries(resolve(realpathSync(dirname(path)), readlinkSync(path)), links + 1)]
}

/**
 * Starts to watch, and returns an Effect that waits until the file may have changed. It watches folders, since a watch
 * on the file itself misses its creation and is lost when an editor renames another into its place.
 */
export const next: (file: string) => Effect.Effect<Effect.Effect<void>, Cause.UnknownError, Scope.Scope> =
  Effect.fnUntraced(
    function* (file) {
      const changed = Deferred.makeUnsafe<void>()
      const ring = () => Deferred.doneUnsafe(changed, Effect.void)
      for (const entry of yield* Effect.try(() => entries(file))) {
        const names = [null, basename(entry), basename(dirname(entry))]
        yield* Effect.acquireRelease(
          Effect.try(() =>
            watch(dirname(entry), { persistent: false }, (_, name) => names.includes(name) && ring()).on("error", ring),
          ),
          (watcher) => Effect.sync(() => watcher.close()),
        )
      }
      // A save is often several steps, such as truncate and write. This lets them finish.
      return Effect.andThen(Deferred.await(changed), Effect.sleep(10))
    },
    // A folder can vanish between the look and the watch.
    Effect.retry({ times: 2 }),
  )
