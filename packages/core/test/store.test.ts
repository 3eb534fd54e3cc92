import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import { SqlClient } from "effect/sql/SqlClient"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { SqlStore, Store } from "@torpor/core"
import * as Sqlite from "@torpor/core/store/Sqlite"
import { advance, aHost, during, reasonOf, TIMEOUT } from "./given.ts"

const aFile = FileSystem.use((fs) => fs.makeTempDirectoryScoped()).pipe(
  Effect.map((folder) => join(folder, "state", "torpor.db")),
  Effect.provide(NodeFileSystem.layer),
)
const open = (file: string) => Effect.map(Layer.build(SqlStore.layer(file)), Context.get(Store.Store))
const connect = (file: string) => Effect.map(Layer.build(Sqlite.layer(file)), Context.get(SqlClient))
const hostOn = Effect.fnUntraced(function* (store: Store.Store["Service"]) {
  return yield* aHost({}, { world: { ...(yield* TestHost.makeWorld()), store } })
})

describe("the store", () => {
  it.effect("keeps any text as text, and gives it back to the next host", () =>
    Effect.gen(function* () {
      const file = yield* aFile
      const name = `x'); DROP TABLE threads; -- %_ "é"`
      const text = "\0 \ud800 '; -- \u001b[2J 😀"
      const written = yield* Effect.scoped(
        Effect.gen(function* () {
          const chat = yield* (yield* hostOn(yield* open(file))).newThread(name)
          yield* chat.ask(text, { messageId: name })
          return yield* chat.events
        }),
      )

      const events = yield* (yield* hostOn(yield* open(file))).handle(name).events
      expect(events.slice(0, written.length)).toEqual(written)
      expect(events[0]).toMatchObject({ turn: name, content: [{ text }] })
    }),
  )

  it.effect("is its owner's alone, in WAL mode with a full sync", () =>
    Effect.gen(function* () {
      const file = yield* aFile
      yield* open(file)
      const sql = yield* connect(file)
      const folder = join(file, "..")

      expect(statSync(folder).mode & 0o777).toBe(0o700)
      expect(readdirSync(folder).map((name) => statSync(join(folder, name)).mode & 0o777)).toEqual([
        0o600, 0o600, 0o600,
      ])
      expect([...(yield* sql`PRAGMA journal_mode`), ...(yield* sql`PRAGMA synchronous`)]).toEqual([
        { journal_mode: "wal" },
        { synchronous: 2 },
      ])
      expect(yield* sql`PRAGMA fullfsync`).toEqual([{ fullfsync: 1 }])
    }),
  )

  it.effect("runs on SQLite 3.51.3 or later, where a reset of the WAL loses no commit", () =>
    Effect.gen(function* () {
      const sql = yield* connect(":memory:")
      const [row] = yield* sql<{ version: string }>`SELECT sqlite_version() AS version`

      expect(row!.version.localeCompare("3.51.3", "en", { numeric: true })).toBeGreaterThanOrEqual(0)
    }),
  )

  it.effect("lets a host go on while a newer one adds to the format", () =>
    Effect.gen(function* () {
      const file = yield* aFile
      const chat = yield* (yield* hostOn(yield* open(file))).idleThread()
      const newer = yield* connect(file)
      yield* newer`ALTER TABLE threads ADD COLUMN colour TEXT DEFAULT 'red'`
      yield* newer`UPDATE threads SET colour = 'blue'`
      yield* newer`PRAGMA user_version = 99`

      yield* advance(TIMEOUT)
      expect(yield* chat.ask("still here")).toBe("You said: still here")
      expect(yield* newer`SELECT colour FROM threads`).toEqual([{ colour: "blue" }])
    }),
  )

  it.effect("loses nothing that was acknowledged when SQLite itself runs out of room", () =>
    Effect.gen(function* () {
      const sql = yield* connect(yield* aFile)
      const chat = yield* (yield* hostOn(yield* Effect.provideService(SqlStore.make, SqlClient, sql))).idleThread()
      yield* sql`PRAGMA max_page_count = 1`
      const big = "x".repeat(100_000)

      expect((yield* reasonOf(chat.ask(big))).message).toContain("The store failed: database or disk is full")
      chat.connection.say(big)
      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind: "unsaved" }] })

      yield* sql`PRAGMA max_page_count = 100000`
      yield* advance(5000)
      expect(yield* chat.state).toBe("unloaded")
      expect(JSON.stringify(yield* chat.events).split(big)).toHaveLength(2)
    }),
  )

  it.effect("can be opened and read, but not written, while another program holds its lock", () =>
    Effect.gen(function* () {
      const file = yield* aFile
      const sql = yield* connect(file)
      const chat = yield* (yield* hostOn(yield* Effect.provideService(SqlStore.make, SqlClient, sql))).unloadedThread()
      const other = yield* connect(file)
      yield* other`BEGIN IMMEDIATE`

      expect(yield* (yield* open(file)).count).toBe(1)
      expect((yield* during(6000, reasonOf(chat.ask("now?")))).message).toContain(`database is locked (${file})`)
      const waiting = yield* Effect.forkChild(chat.ask("now"))
      yield* advance(1000)
      yield* other`ROLLBACK`
      expect(yield* during(100, Fiber.join(waiting))).toBe("You said: now")
    }),
  )
})

describe("a file that is refused is named, and left as it was", () => {
  const withSql = (file: string, ...statements: Array<string>) =>
    Effect.scoped(
      Effect.flatMap(connect(file), (sql) =>
        Effect.forEach([...statements, "PRAGMA wal_checkpoint(TRUNCATE)"], (_) => sql.unsafe(_)),
      ),
    )

  it.effect.each([
    {
      what: "a newer store",
      why: "it has format 99",
      make: (file: string) => withSql(file, "CREATE TABLE t (a)", "PRAGMA user_version = 99"),
    },
    {
      what: "another program's database",
      why: "another program's",
      make: (file: string) => withSql(file, "CREATE TABLE t (a)"),
    },
    {
      what: "a damaged file",
      why: "not a database",
      make: (file: string) => Effect.sync(() => writeFileSync(file, "garbage ".repeat(999))),
    },
  ])("$what", ({ why, make }) =>
    Effect.gen(function* () {
      const file = join(yield* aFile, "../../torpor.db")
      yield* make(file)
      const before = readFileSync(file)

      const { message } = yield* reasonOf(open(file))
      expect(message).toContain(file)
      expect(message).toContain(why)
      expect(readFileSync(file).equals(before)).toBe(true)
    }),
  )
})
