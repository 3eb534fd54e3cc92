/** What the store's files hold, and how large they are. */
import * as fs from "node:fs"
import { dirname, join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { SqlClient } from "effect/sql/SqlClient"
import * as Sqlite from "@torpor/core/store/Sqlite"
import * as Paced from "./paced.ts"
import { connect } from "./proxyClient.ts"
import * as Site from "./released/Site.ts"
import * as Terminal from "./Terminal.ts"
import { SMALL_AGENT, sql, withAgent } from "./trouble.ts"

/** The files beside the store that hold the text. */
const grep = (storeFile: string, text: string) =>
  fs
    .readdirSync(dirname(storeFile), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && fs.readFileSync(join(entry.parentPath, entry.name)).includes(text))
    .map(({ name }) => name)

/** A store with no thread has one page for each table and index. */
const EMPTY_BYTES = 128 * 1024

it.live("a reply of 1.5 kB in 400 chunks from Claude Code takes at most 6 kB in the store", () =>
  Effect.gen(function* () {
    const { ok, home } = yield* Terminal.make({ agent: yield* Paced.recipe("claude-code") })
    yield* ok("send", "hello")
    const before = yield* Paced.storedBytes(home.storeFile)

    expect((yield* ok("send", Paced.MESSAGE)).trim()).toBe(Paced.REPLY.trim())
    expect((yield* Paced.storedBytes(home.storeFile)) - before).toBeLessThanOrEqual(6000)
    expect(yield* ok("read", "work")).toContain(Paced.REPLY.trim())
  }),
)

describe("rm", () => {
  const twoThreads = Effect.gen(function* () {
    const terminal = yield* withAgent(SMALL_AGENT)
    for (const times of [3, 10_000]) {
      for (const name of ["secret", "other"])
        yield* terminal.ok("send", "-t", name, "--agent", "small", `${name} text `.repeat(times))
    }
    return terminal
  })

  it.live("erases one thread at once while two hosts run, and gives back the space of all", () =>
    Effect.gen(function* () {
      const { ok, start, home } = yield* twoThreads
      yield* connect(start(["acp", "--mode", "enforce", "--agent", "small"]).child).initialize()
      const kept = yield* ok("read", "other")
      expect(grep(home.storeFile, "secret text")).not.toEqual([])

      yield* ok("rm", "secret")
      expect(grep(home.storeFile, "secret")).toEqual([])
      expect(yield* ok("read", "other")).toBe(kept)

      yield* ok("rm", "other")
      yield* ok("stop")
      expect(grep(home.storeFile, "other text")).toEqual([])
      expect(fs.statSync(home.storeFile).size).toBeLessThanOrEqual(EMPTY_BYTES)
    }),
  )

  it.live("erases at the next stop what a reader kept it from erasing", () =>
    Effect.gen(function* () {
      const { ok, start, home } = yield* twoThreads
      yield* connect(start(["acp", "--mode", "enforce", "--agent", "small"]).child).initialize()
      yield* Effect.scoped(
        Effect.gen(function* () {
          const backup = Context.get(yield* Layer.build(Sqlite.layer(home.storeFile)), SqlClient)
          yield* Effect.andThen(backup`BEGIN`, backup`SELECT count(*) FROM batches`)
          yield* ok("rm", "secret")
        }),
      )
      expect(grep(home.storeFile, "secret text")).not.toEqual([])
      expect(fs.readFileSync(home.logFile, "utf8")).toContain("may stay in the store's files")

      yield* ok("stop")
      expect(grep(home.storeFile, "secret")).toEqual([])
    }),
  )

  it.live("overwrites a thread in a large store at once, and gives back its space at the next stop", () =>
    Effect.gen(function* () {
      const { ok, home } = yield* twoThreads
      yield* sql(home.storeFile, "CREATE TABLE ballast AS SELECT zeroblob(65 * 1024 * 1024)")
      const freePages = Effect.map(sql(home.storeFile, "PRAGMA freelist_count"), ([rows]) => rows![0])

      yield* ok("rm", "secret")
      // Until the file is rewritten, a scrap may be left in a page that is shared with other rows.
      expect(grep(home.storeFile, "secret text ".repeat(300))).toEqual([])
      expect(yield* freePages).not.toEqual({ freelist_count: 0 })

      yield* ok("stop")
      expect(grep(home.storeFile, "secret")).toEqual([])
      expect(yield* freePages).toEqual({ freelist_count: 0 })
    }),
  )

  it.live.runIf(process.platform === "linux")("erases in a store of format 1, also what the release had removed", () =>
    Effect.gen(function* () {
      const { ok, threads } = yield* Site.restore(Terminal.TORPOR, [resolve("node_modules/.bin")])
      const file = join(Site.ROOT, Site.STORE)
      const texts = ["words of a removed thread", "first words to codex-acp", "first words to gemini"]
      const found = () => texts.filter((text) => grep(file, text).length > 0)
      expect(found()).toEqual(texts)

      yield* ok("rm", "codex-acp")
      expect(found()).toEqual(["first words to gemini"])

      for (const name of Object.keys(threads)) if (name !== "codex-acp") yield* ok("rm", "--force", name)
      yield* ok("stop")
      expect(grep(file, "first words")).toEqual([])
      expect(fs.statSync(file).size).toBeLessThanOrEqual(EMPTY_BYTES)
    }),
  )
})
