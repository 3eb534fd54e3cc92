import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname } from "node:path"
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

/** What `node:sqlite` and `libsql` have in common. */
interface Database {
  readonly prepare: (sql: string) => { readonly all: (...params: ReadonlyArray<unknown>) => Array<object> }
  readonly exec: (sql: string) => void
  readonly close: () => void
  /** One fact, under each driver's name for it. */
  readonly isTransaction?: boolean
  readonly inTransaction?: boolean
}

const connect = (filename: string): Database => {
  // SQLite would make the file readable by all. An existing one is not touched: closing it would drop this process's locks.
  if (filename !== ":memory:" && !existsSync(filename)) {
    mkdirSync(dirname(filename), { recursive: true, mode: 0o700 })
    writeFileSync(filename, "", { flag: "a", mode: 0o600 })
  }
  const require = createRequire(import.meta.url)
  // Node 20 has no SQLite of its own.
  const Driver: new (filename: string) => Database =
    process.getBuiltinModule("node:sqlite") === undefined ? require("libsql") : require("node:sqlite").DatabaseSync
  return new Driver(filename)
}

const attempt = <A>(run: () => A): Effect.Effect<A, SqlError> =>
  Effect.try({
    try: run,
    catch: (cause) =>
      new SqlError({ reason: classifySqliteError(cause, { message: cause instanceof Error ? cause.message : "" }) }),
  })

const make = Effect.fnUntraced(function* (filename: string) {
  const db = yield* Effect.acquireRelease(
    attempt(() => connect(filename)),
    (db) => Effect.ignore(attempt(() => db.close())),
  )
  // The switch to WAL does not wait for a lock, so two hosts that create one store may have to try again.
  yield* attempt(() =>
    db.exec("PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"),
  ).pipe(
    Effect.retry({
      while: (error) => error.reason._tag === "LockTimeoutError",
      schedule: Schedule.upTo(Schedule.spaced(10), { duration: 1000 }),
    }),
  )

  const prepared = new Map<string, ReturnType<Database["prepare"]>>()
  const execute = (sql: string, params: ReadonlyArray<unknown>) =>
    attempt(() => {
      const statement = prepared.get(sql) ?? db.prepare(sql)
      // A statement that failed is prepared anew, since libsql does not reset it.
      prepared.delete(sql)
      // libsql aborts the process on a boolean.
      const values = params.map((value) => (typeof value === "boolean" ? Number(value) : value))
      const rows = statement.all(...values)
      prepared.set(sql, statement)
      return rows
    })
  const executeValues: Connection["executeValues"] = (sql, params) =>
    Effect.map(execute(sql, params), (rows) => rows.map((row) => Object.values(row)))
  const connection: Connection = {
    execute,
    executeRaw: execute,
    // Transaction control comes this way. Prepared, a `BEGIN` that met a lock would stay in progress under libsql.
    executeUnprepared: (sql) =>
      Effect.as(
        attempt(() => db.exec(sql)),
        [],
      ),
    executeValues,
    executeValuesUnprepared: executeValues,
    executeStream: (sql, params) => Stream.fromArrayEffect(execute(sql, params)),
  }

  return yield* SqlClient.make({
    ...SqlClient.makeSqliteAcquirers({
      connection: Effect.succeed(connection),
      semaphore: Semaphore.makeUnsafe(1),
      // SQLite ends the transaction by itself when the disk is full.
      isTransaction: () => db.isTransaction ?? db.inTransaction ?? true,
    }),
    compiler: Statement.makeCompilerSqlite(),
    // Take the write lock at once: a transaction that reads first fails, without waiting, if another host wrote meanwhile.
    beginTransaction: "BEGIN IMMEDIATE",
    driver: "sqlite",
    spanAttributes: [["db.system.name", "sqlite"]],
  })
})

/** A client for one SQLite file, or `:memory:`, in WAL mode with a full sync at each commit. */
export const layer = (filename: string): Layer.Layer<SqlClient.SqlClient, SqlError> =>
  Layer.effect(SqlClient.SqlClient, make(filename)).pipe(Layer.provide(Reactivity.layer))
