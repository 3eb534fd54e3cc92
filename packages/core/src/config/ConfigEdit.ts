import { randomUUID } from "node:crypto"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { FileSystem } from "effect/FileSystem"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { applyEdits, modify } from "jsonc-parser"
import { type Attempt, invalid } from "../model/TorporError.ts"
import * as ConfigFile from "./ConfigFile.ts"
import * as Keys from "./Keys.ts"

export const valueAt = (value: unknown, path: Keys.Path): unknown =>
  path.reduce(
    (parent, key) => (Predicate.isObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined),
    value,
  )

/** Readers see the old file or the new one. A link stays a link, and the file keeps its mode. */
const replace = Effect.fnUntraced(function* (file: string, text: string) {
  const fs = yield* FileSystem
  const target = yield* Effect.orElseSucceed(fs.realPath(file), () => file)
  const { mode } = yield* Effect.orElseSucceed(fs.stat(target), () => ({ mode: 0o600 }))
  const draft = `${target}.${randomUUID()}`
  yield* fs.makeDirectory(dirname(target), { recursive: true, mode: 0o700 })
  yield* fs.writeFileString(draft, text, { mode }).pipe(
    Effect.andThen(fs.rename(draft, target)),
    Effect.onError(() => Effect.ignore(fs.remove(draft))),
  )
})

/**
 * Sets one key, or with `undefined` removes it, and keeps the user's comments and layout. A problem at another key does
 * not stand in the way, so that a file can be mended key by key.
 */
export const set: (file: string, path: Keys.Path, value: unknown) => Attempt<void, FileSystem> = Effect.fnUntraced(
  function* (file, path, value) {
    const refuse = (why: string) => invalid(`${file}: ${why}.`)
    const orRefuse = <A>(result: Result.Result<A, string>) => Effect.mapError(Effect.fromResult(result), refuse)

    const alone = Keys.decode(path.reduceRight((inner, key) => ({ [key]: inner }), value))
    if (value !== undefined && Result.isFailure(alone)) return yield* invalid(`${ConfigFile.summary(alone.failure)}.`)

    const text = yield* orRefuse(ConfigFile.text(file))
    const before = (ConfigFile.isBlank(text) ? `${text.trimEnd()}\n{}\n` : text).trimStart()
    if (Equal.equals(valueAt(yield* orRefuse(ConfigFile.parse(before)), path), value)) return
    const after = yield* Effect.try({
      try: () =>
        applyEdits(before, modify(before, [...path], value, { formattingOptions: { insertSpaces: true, tabSize: 2 } })),
      catch: () => refuse(`${path.join(".")} cannot be set, since what should hold it is not an object`),
    })
    if (!Equal.equals(valueAt(Result.getOrUndefined(ConfigFile.parse(after)), path), value)) {
      return yield* refuse(`${path.join(".")}, or a group that holds it, is written twice. Remove one`)
    }
    yield* Effect.mapError(replace(file, after), ({ message }) => refuse(message))
  },
)
