import * as Fs from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as PlatformError from "effect/PlatformError"
import * as TestClock from "effect/testing/TestClock"
import { FileReadCache } from "../src/index.ts"
import { folderWith, onDisk, refusal } from "./Machine.ts"

const setUp = Effect.fnUntraced(function* (options?: FileReadCache.Options) {
  return { cache: yield* onDisk(FileReadCache.make(options)), path: yield* folderWith({ a: "A", b: "B", c: "C" }) }
})

const textOf = (file: string) => Fs.readFileSync(file, "utf8")

describe("the prior-read rule", () => {
  it.effect("allows a write after a read, and an edit after that write", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      expect(yield* cache.read(path("a"))).toBe("A")
      yield* cache.write(path("a"), "één")
      yield* cache.edit(path("a"), (text) => `${text}!`)
      expect(textOf(path("a"))).toBe("één!")
    }),
  )

  it.effect("allows a new file to be written and then edited, but not a missing one to be edited", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      expect(yield* refusal(cache.edit(path("new"), () => "0"))).toMatchObject({ reason: { _tag: "NotFound" } })
      yield* cache.write(path("new"), "1")
      yield* cache.edit(path("new"), (text) => `${text}2`)
      expect(textOf(path("new"))).toBe("12")
    }),
  )

  it.effect("refuses a file that was never read, and says what to do", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      const error = yield* Effect.flip(cache.write(path("a"), "lost"))
      expect(error.message).toBe(`${JSON.stringify(path("a"))} has not been read. Read it before writing to it.`)
      expect(yield* refusal(cache.edit(path("a"), () => "lost"))).toBe("never-read")
      expect(textOf(path("a"))).toBe("A")
    }),
  )

  it.effect("refuses a changed file, even one with its old size and modification time", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      Fs.utimesSync(path("a"), 1000, 1000)
      yield* cache.read(path("a"))
      Fs.writeFileSync(path("a"), "Z")
      Fs.utimesSync(path("a"), 1000, 1000)
      expect(yield* refusal(cache.write(path("a"), "lost"))).toBe("changed")
      expect(textOf(path("a"))).toBe("Z")
    }),
  )

  it.effect("calls a file that was replaced by a rename changed", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      yield* Effect.all([cache.read(path("a")), cache.read(path("b"))])
      Fs.renameSync(path("b"), path("a"))
      expect(yield* refusal(cache.write(path("a"), "lost"))).toBe("changed")
    }),
  )

  it.effect("treats a symbolic link as its target", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      Fs.symlinkSync(path("a"), path("link"))
      yield* cache.read(path("a"))
      yield* cache.write(path("link"), "through")
      expect(textOf(path("a"))).toBe("through")
    }),
  )

  it.effect("refuses folders and binary files, and keeps a byte order mark", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      expect(yield* refusal(cache.read(path()))).toBe("not-a-file")
      expect(yield* refusal(cache.write(path(), ""))).toBe("not-a-file")
      Fs.writeFileSync(path("a"), Uint8Array.of(0xff, 0xd8))
      expect(yield* refusal(cache.read(path("a")))).toBe("not-text")
      expect(yield* refusal(cache.write(path("a"), ""))).toBe("never-read")
      Fs.writeFileSync(path("b"), "\uFEFFB")
      yield* cache.read(path("b"))
      yield* cache.edit(path("b"), (text) => `${text}!`)
      expect(textOf(path("b"))).toBe("\uFEFFB!")
    }),
  )

  it.effect("loses none of many edits made at once", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      yield* cache.write(path("new"), "")
      const append = cache.edit(path("new"), (text) => `${text}x`)
      yield* Effect.replicateEffect(append, 20, { concurrency: "unbounded" })
      expect(textOf(path("new"))).toHaveLength(20)
    }),
  )

  it.effect("lets only one of two caches that read the same text write over it", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      const other = yield* onDisk(FileReadCache.make())
      yield* Effect.all([cache.read(path("a")), other.read(path("a"))])
      const race = [cache.write(path("a"), "first"), refusal(other.write(path("a"), "second"))] as const
      const [, reason] = yield* Effect.all(race, { concurrency: 2 })
      expect([reason, textOf(path("a"))]).toEqual(["changed", "first"])
    }),
  )
})

describe("eviction", () => {
  it.effect("drops the oldest record over the bound, and that file must be read again", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp({ capacity: 2 })
      for (const name of ["a", "b", "a", "c"]) yield* cache.read(path(name))
      expect(yield* cache.size).toBe(2)
      expect(yield* refusal(cache.write(path("b"), "lost"))).toBe("evicted")
      yield* cache.write(path("a"), "kept")
      yield* cache.read(path("b"))
      yield* cache.write(path("b"), "read again")
      expect([textOf(path("a")), textOf(path("b"))]).toEqual(["kept", "read again"])
    }),
  )

  it.effect("by age spares a record of exactly that age, and still checks it for changes", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      yield* cache.read(path("a"))
      yield* TestClock.adjust(1)
      yield* cache.read(path("b"))
      yield* TestClock.adjust("10 minutes")
      expect(yield* cache.evictNotAccessedSince(Infinity)).toBe(0)
      expect(yield* cache.evictNotAccessedSince("10 minutes")).toBe(1)
      Fs.writeFileSync(path("b"), "changed")
      expect(yield* refusal(cache.write(path("a"), "lost"))).toBe("evicted")
      expect(yield* refusal(cache.write(path("b"), "lost"))).toBe("changed")
      expect(yield* refusal(cache.write(path("c"), "lost"))).toBe("never-read")
    }),
  )

  it.effect("does not claim that a file was never read once it can no longer know", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp({ capacity: 1 })
      yield* cache.read(path("a"))
      for (const name of "12345") yield* cache.write(path(name), "")
      expect(yield* refusal(cache.write(path("a"), "lost"))).toBe("forgotten")
    }),
  )

  it.effect("needs a capacity of at least one", () =>
    Effect.gen(function* () {
      const cause = yield* setUp({ capacity: 0 }).pipe(Effect.sandbox, Effect.flip)
      expect(Cause.pretty(cause)).toContain("capacity")
    }),
  )
})

describe("a write", () => {
  it.effect("keeps the file's mode, its symbolic links and its hard links", () =>
    Effect.gen(function* () {
      const { cache, path } = yield* setUp()
      Fs.chmodSync(path("a"), 0o751)
      Fs.symlinkSync(path("a"), path("soft"))
      Fs.linkSync(path("b"), path("hard"))
      for (const name of ["soft", "hard"]) yield* Effect.andThen(cache.read(path(name)), cache.write(path(name), name))

      expect([textOf(path("a")), textOf(path("b"))]).toEqual(["soft", "hard"])
      expect(Fs.statSync(path("a")).mode & 0o777).toBe(0o751)
    }),
  )

  it.effect("leaves the old contents, and no litter, when the disk fails", () =>
    Effect.gen(function* () {
      const { path } = yield* setUp()
      const fs = yield* onDisk(Effect.service(FileSystem))
      const full = PlatformError.systemError({ _tag: "Unknown", module: "FileSystem", method: "writeAll" })
      const open: FileSystem["open"] = (...args) =>
        Effect.map(fs.open(...args), (file) => Object.assign(file, { writeAll: () => Effect.fail(full) }))
      const cache = yield* Effect.provideService(FileReadCache.make(), FileSystem, { ...fs, open })
      yield* cache.read(path("a"))

      expect(yield* Effect.flip(cache.write(path("a"), "new"))).toBe(full)
      expect(textOf(path("a"))).toBe("A")
      expect(Fs.readdirSync(path(""))).toEqual(["a", "b", "c"])
    }),
  )
})
