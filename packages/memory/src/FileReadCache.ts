/**
 * Reads and writes text files under the prior-read rule: a file may be overwritten only by someone who has seen what
 * it now holds. The cache keeps a digest of each file, never its text, and losing a record can only refuse a write.
 */
import { hash } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import type { PlatformError } from "effect/PlatformError"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { ReadRecords } from "./internal/ReadRecords.ts"
import { replaceFile } from "./internal/replaceFile.ts"

const explanations = {
  "never-read": "has not been read. Read it before writing to it.",
  changed: "has changed since it was read. Read it again before writing to it.",
  evicted: "was read, but its record was evicted from the cache. Read it again before writing to it.",
  forgotten: "was not read, or its record was evicted long ago. Read it before writing to it.",
  "not-a-file": "is not a regular file.",
  "not-text": "is not UTF-8 text.",
}

export class FileRefused extends Schema.TaggedError<FileRefused>()("FileRefused", {
  path: Schema.String,
  reason: Schema.Literals(["never-read", "changed", "evicted", "forgotten", "not-a-file", "not-text"]),
}) {
  override get message(): string {
    return `${JSON.stringify(this.path)} ${explanations[this.reason]}`
  }
}

export class FileReadCache extends Context.Service<
  FileReadCache,
  {
    readonly read: (path: string) => Effect.Effect<string, FileRefused | PlatformError>
    /** Creates a file, or replaces one that is as it was last read or written through this cache. */
    readonly write: (path: string, text: string) => Effect.Effect<void, FileRefused | PlatformError>
    /** Like `write` for a file that exists, with the new text made from the old. */
    readonly edit: (path: string, change: (text: string) => string) => Effect.Effect<void, FileRefused | PlatformError>
    /** Evicts the records last read or written more than `age` ago, and returns how many. */
    readonly evictNotAccessedSince: (age: Duration.Input) => Effect.Effect<number>
    /** Evicts every record, and returns how many. */
    readonly clear: Effect.Effect<number>
    readonly size: Effect.Effect<number>
  }
>()("torpor/memory/FileReadCache") {}

export interface Options {
  /** The most records to keep, a positive integer. 4096 unless given. */
  readonly capacity?: number
}

const Capacity = Schema.Struct({ capacity: Schema.Int.check(Schema.isGreaterThan(0)) })

/** Shared by all caches: otherwise two scopes could both pass the check on one file, and one's write would be lost. */
const writing = Semaphore.makeUnsafe(1)

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true })

/** Size and modification time miss a quick rewrite of the same length. The contents do not. */
const digestOf = (contents: Uint8Array | string) => hash("sha256", contents, "base64")

export const make: (options?: Options) => Effect.Effect<FileReadCache["Service"], never, FileSystem.FileSystem> =
  Effect.fnUntraced(function* ({ capacity = 4096 } = {}) {
    yield* Effect.orDie(Schema.decodeEffect(Capacity)({ capacity }))
    const fs = yield* FileSystem.FileSystem
    const clock = yield* Clock.Clock
    const records = new ReadRecords(capacity)

    const record = (file: string, contents: Uint8Array | string) =>
      records.put(file, digestOf(contents), clock.monotonicTimeNanosUnsafe())

    /** The real path, so that every spelling of a file shares one record. Reading a pipe or a device may never end. */
    const locate = Effect.fnUntraced(function* (path: string) {
      const { type } = yield* fs.stat(path)
      if (type !== "File") return yield* new FileRefused({ path, reason: "not-a-file" })
      return yield* fs.realPath(path)
    })

    const read = Effect.fnUntraced(function* (path: string) {
      const file = yield* locate(path)
      const bytes = yield* fs.readFile(file)
      const text = yield* Effect.try({
        try: () => utf8.decode(bytes),
        catch: () => new FileRefused({ path, reason: "not-text" }),
      })
      record(file, bytes)
      return text
    })

    // Both ways of writing are uninterruptible, since an aborted write would leave the file cut short.
    const replace = Effect.fnUntraced(function* (path: string, change: (text: string) => string) {
      const file = yield* locate(path)
      const seen = records.digestOf(file)
      if (seen === undefined) return yield* new FileRefused({ path, reason: records.whyAbsent(file) })
      const bytes = yield* fs.readFile(file)
      if (digestOf(bytes) !== seen) return yield* new FileRefused({ path, reason: "changed" })
      const text = change(utf8.decode(bytes))
      yield* replaceFile(fs, file, text)
      record(file, text)
    }, Effect.uninterruptible)

    const create = Effect.fnUntraced(function* (path: string, text: string) {
      yield* fs.writeFileString(path, text, { flag: "wx" })
      record(yield* fs.realPath(path), text)
    }, Effect.uninterruptible)

    return FileReadCache.of({
      read,
      write: (path, text) =>
        create(path, text).pipe(
          Effect.catchReason("PlatformError", "AlreadyExists", () => replace(path, () => text)),
          Semaphore.withPermit(writing),
        ),
      edit: (path, change) => writing.withPermit(replace(path, change)),
      evictNotAccessedSince: (age) =>
        Effect.map(clock.monotonicTimeNanos, (now) => {
          const limit = Duration.fromInputUnsafe(age)
          return records.evictWhile((at) => Duration.isGreaterThan(Duration.nanos(now - at), limit))
        }),
      clear: Effect.sync(() => records.evictWhile(() => true)),
      size: Effect.sync(() => records.size),
    })
  })

/** A cache by itself, which no monitor evicts from. `MemoryScope.layer` connects the two. */
export const layer = (options?: Options): Layer.Layer<FileReadCache, never, FileSystem.FileSystem> =>
  Layer.effect(FileReadCache, make(options))
