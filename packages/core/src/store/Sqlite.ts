import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname } from "node:path"
import type * as Driver from "@photostructure/sqlite"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import * as SqlClient from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { classifySqliteError, SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"
import * as Stream from "effect/Stream"

const connect = (filename: string): Driver.DatabaseSyncInstance => {
  // SQLite would make the file readable by all. An existing one is not touched: closing it would drop this process's locks.
  if (filename !== ":memory:" && !existsSync(filename)) {
    mkdirSync(dirname(filename), { recursive: true, mode: 0o700 })
    writeFileSync(filename, "", { flag: "a", mode: 0o600 })
  }
  // SQLite would take it for a new store, and delete the journal that holds what is left of the old one.
  const sizeOf = (file: string) => statSync(file, { throwIfNoEntry: false })?.size ?? 0
  if (sizeOf(`${filename}-wal`) > 0 && sizeOf(filename) === 0) throw new Error("file is not a database: it was emptied")
  // Not `node:sqlite`: before SQLite 3.51.3, which many versions of Node lack, a reset of the WAL can lose commits.
  const { DatabaseSync }: typeof Driver = createRequire(import.meta.url)("@photostructure/sqlite")
  return new DatabaseSync(filename)
}

export const IF_DAMAGED =
  "With no host running, restore a backup, or move the file and its -wal away to start anew; the agents keep their own histories."

/** What to do about an error, by SQLite's words for it. */
const waysOut: ReadonlyArray<readonly [RegExp, string]> = [
  [/is locked/, "End or continue the program that holds its lock."],
  [/disk is full|disk I\/O error|ENOSPC/, "Free some space on that disk, or check it."],
  [/malformed|not a database/, IF_DAMAGED],
  [/readonly|unable to open|EACCES/i, "Check the permissions of the file and its folder."],
]

export const LOCK_WAIT_MS = 5000
const BEGIN = "BEGIN IMMEDIATE"
/** The journal is cut back to this after a large write. It is about the size at which SQLite empties it. */
const WAL_BYTES = 4 * 1024 * 1024

const SETTINGS = [
  "PRAGMA journal_mode = WAL",
  `PRAGMA journal_size_limit = ${WAL_BYTES}`,
  "PRAGMA synchronous = FULL",
  // On macOS, a plain sync leaves the data in the drive's cache, where a power cut loses it.
  "PRAGMA fullfsync = ON",
  "PRAGMA secure_delete = ON",
]

const waitForLock = <A>(effect: Effect.Effect<A, SqlError>) =>
  Effect.retry(effect, {
    // By its words: Effect does not know this driver's error codes.
    while: ({ message }) => message.startsWith("database is locked"),
    schedule: Schedule.upTo(Schedule.spaced(5), { duration: LOCK_WAIT_MS }),
  })

/**
 * The driver frees a statement only once it has been collected, and keeps the file open until then, even after `close`.
 * Windows cannot remove an open file.
 */
const collect = (statements: Map<string, unknown>) =>
  Effect.callback<void>((resume) => {
    statements.clear()
    process.getBuiltinModule("node:v8").setFlagsFromString("--expose-gc")
    process.getBuiltinModule("node:vm").runInNewContext("gc()")
    setImmediate(() => resume(Effect.void))
  })

const make = Effect.fnUntraced(function* (filename: string) {
  const attempt = <A>(run: () => A): Effect.Effect<A, SqlError> =>
    Effect.try({
      try: run,
      catch: (cause) => {
        const what = cause instanceof Error ? cause.message : String(cause)
        const message = `${what} (${filename}). ${waysOut.find(([pattern]) => pattern.test(what))?.[1] ?? ""}`.trim()
        return new SqlError({ reason: classifySqliteError(cause, { message }) })
      },
    })
  const prepared = new Map<string, Driver.StatementSyncInstance>()
  if (process.platform === "win32") yield* Effect.addFinalizer(() => collect(prepared))
  const db = yield* Effect.acquireRelease(
    attempt(() => connect(filename)),
    (db) => Effect.ignore(attempt(() => db.close())),
  )
  // The switch to WAL does not wait for a lock, so two hosts that create one store may have to try again.
  const patient = `PRAGMA busy_timeout = ${LOCK_WAIT_MS}`
  yield* waitForLock(attempt(() => db.exec([patient, ...SETTINGS].join(";"))))

  // SQLite waits for a lock by blocking the process, and with it every stream. Only a write can wait long, at its start.
  const begin = waitForLock(
    attempt(() => {
      try {
        db.exec(`PRAGMA busy_timeout = 0; ${BEGIN}`)
      } finally {
        db.exec(patient)
      }
    }),
  )

  const execute = (sql: string, params: ReadonlyArray<unknown>) =>
    attempt((): Array<object> => {
      const statement = prepared.get(sql) ?? db.prepare(sql)
      prepared.set(sql, statement)
      return statement.all(...params.map((value) => (typeof value === "boolean" ? Number(value) : value)))
    })
  const executeValues: Connection["executeValues"] = (sql, params) =>
    Effect.map(execute(sql, params), (rows) => rows.map((row) => Object.values(row)))
  const connection: Connection = {
    execute,
    executeRaw: execute,
    // Transaction control comes this way.
    executeUnprepared: (sql) => Effect.as(sql === BEGIN ? begin : attempt(() => db.exec(sql)), []),
    executeValues,
    executeValuesUnprepared: executeValues,
    executeStream: (sql, params) => Stream.fromArrayEffect(execute(sql, params)),
  }

  return yield* SqlClient.make({
    ...SqlClient.makeSqliteAcquirers({
      connection: Effect.succeed(connection),
      semaphore: Semaphore.makeUnsafe(1),
      // SQLite ends the transaction by itself when the disk is full.
      isTransaction: () => db.isTransaction,
    }),
    compiler: Statement.makeCompilerSqlite(),
    // Take the write lock at once: a transaction that reads first fails, without waiting, if another host wrote meanwhile.
    beginTransaction: BEGIN,
    driver: "sqlite",
    spanAttributes: [["db.system.name", "sqlite"]],
  })
})

/** A client for one SQLite file, or `:memory:`, in WAL mode with a full sync at each commit. */
export const layer = (filename: string): Layer.Layer<SqlClient.SqlClient, SqlError> =>
  Layer.effect(SqlClient.SqlClient, make(filename)).pipe(Layer.provide(Reactivity.layer))
