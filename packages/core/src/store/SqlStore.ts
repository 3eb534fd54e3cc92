import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import * as Struct from "effect/Struct"
import { Lineage } from "../model/Lineage.ts"
import type { Event } from "../model/Event.ts"
import { Receipt } from "../model/Receipt.ts"
import { Identity, Settings, Thread, type ThreadId } from "../model/Thread.ts"
import { type Attempt, storeFailed, type TorporError } from "../model/TorporError.ts"
import * as Batches from "./Batches.ts"
import * as Erasure from "./Erasure.ts"
import { migrate } from "./Migrations.ts"
import * as Sqlite from "./Sqlite.ts"
import * as StoreFile from "./StoreFile.ts"
import { type Commit, HostRecord, Store, Turn, unlisted } from "./Store.ts"

const json = Schema.fromJsonString

const ThreadRow = Schema.Struct({
  ...Thread.fields,
  ofFolder: Schema.BooleanFromBit,
  prompted: Schema.BooleanFromBit,
  pinned: Schema.BooleanFromBit,
  checkpoint: json(Schema.Unknown),
  requested: json(Settings),
  accepted: json(Settings),
  offered: json(Settings),
  identity: Schema.NullOr(json(Identity)),
  rules: json(Thread.fields.rules),
  reliance: json(Thread.fields.reliance),
  lineage: Schema.NullOr(json(Lineage)),
  leftovers: json(Thread.fields.leftovers),
  quarantine: Schema.NullOr(json(Thread.fields.quarantine)),
})
const ListedRow = ThreadRow.mapFields(Struct.omit(unlisted))
const HostRow = Schema.Struct({ ...HostRecord.fields, lineages: json(HostRecord.fields.lineages) })

const encodeThread = Schema.encodeSync(ThreadRow)
const encodeChange = Schema.encodeUnknownSync(ThreadRow.mapFields(Struct.map(Schema.optionalKey)))
const encodeHost = Schema.encodeSync(HostRow)

const MIN_PREFIX = 4

const explain = (error: SqlError | Schema.SchemaError | TorporError): TorporError => {
  if (error._tag === "TorporError") return error
  return storeFailed(
    error._tag === "SqlError"
      ? error.message
      : `a record is damaged: ${error.message.replace(/\s+/g, " ")}. ${Sqlite.IF_DAMAGED}`,
  )
}
const stored = Effect.mapError(explain)

/** Runs a query, and decodes its rows. */
const rowsOf = <A>(row: Schema.Codec<A, unknown>) => {
  const decode = Schema.decodeUnknownEffect(Schema.Array(row))
  return (query: Effect.Effect<unknown, SqlError>) => stored(Effect.flatMap(query, decode))
}
const threads = rowsOf(ThreadRow)
const listed = rowsOf(ListedRow)
const hosts = rowsOf(HostRow)
const receipts = rowsOf(Schema.Struct({ receipt: json(Receipt) }))
const turns = rowsOf(Schema.Struct({ ...Turn.fields, resendable: Schema.BooleanFromBit }))

const first = <A>(rows: Attempt<ReadonlyArray<A>>) => Effect.map(rows, (all) => all.at(0))

/** The number in a query's first row, or 0. */
const number = (query: Effect.Effect<ReadonlyArray<{ n: number | null }>, SqlError>) =>
  stored(Effect.map(query, ([row]) => row?.n ?? 0))

/** The store on a SQLite client. It migrates the file first. */
export const make: Attempt<Store["Service"], SqlClient> = Effect.gen(function* () {
  const sql = yield* SqlClient
  yield* stored(migrate(sql))

  // Every write is in a transaction, so that a lock is met at its start or not at all.
  const changed = (rows: Effect.Effect<ReadonlyArray<unknown>, SqlError>) =>
    stored(Effect.map(sql.withTransaction(rows), ({ length }) => length > 0))

  const fenced = (id: ThreadId, { owner, generation }: Commit["fence"]) =>
    sql`id = ${id} AND owner IS ${owner} AND generation = ${generation}`
  const passFence = (rows: ReadonlyArray<unknown>) =>
    rows.length > 0 ? Effect.void : storeFailed("the thread's owner or generation is no longer this host's")

  const recordTurn = (thread: ThreadId, event: Extract<Event, { type: "message" | "turn" }>) => {
    const state = event.type === "message" ? "queued" : event.state
    const resendable = event.type === "turn" && state === "failed" && event.error?._tag !== "TurnFailed"
    return sql`
      INSERT INTO turns (thread, id, seq, state, resendable)
      VALUES (${thread}, ${event.turn}, ${event.seq}, ${state}, ${resendable})
      ON CONFLICT DO UPDATE SET
        state = excluded.state, resendable = excluded.resendable, seq = iif(${event.type === "message"}, excluded.seq, seq)`
  }

  const commit = Effect.fnUntraced(function* ({ fence, thread, events, receipts }: Commit) {
    const { id } = thread
    // Only what has changed, since each column that is set has its indexes rewritten.
    const change = Record.filter(thread, (value, column) => value !== fence[column] || column === "generation")
    const row = sql.update(encodeChange(change))
    yield* passFence(yield* sql`UPDATE threads SET ${row} WHERE ${fenced(id, fence)} RETURNING 1`)
    for (const event of events) if (event.type === "message" || event.type === "turn") yield* recordTurn(id, event)
    for (const receipt of receipts) {
      yield* sql`INSERT INTO receipts ${sql.insert({ thread: id, receipt: JSON.stringify(receipt) })}`
    }
    yield* Batches.append(sql, id, events)
  })

  const remove = Effect.fnUntraced(function* (id: ThreadId, fence: Commit["fence"]) {
    yield* passFence(yield* sql`DELETE FROM threads WHERE ${fenced(id, fence)} RETURNING 1`)
    yield* Erasure.request(sql, id)
    // Only a host of format 1 writes to `replays`, and one may still be running.
    for (const table of ["turns", "batches", "replays", "receipts"])
      yield* sql`DELETE FROM ${sql(table)} WHERE thread = ${id}`
  })

  return Store.of({
    create: (thread) =>
      changed(sql`INSERT INTO threads ${sql.insert(encodeThread(thread))} ON CONFLICT DO NOTHING RETURNING 1`),
    find: Effect.fnUntraced(function* (ref) {
      // The driver would cut the text there, and so find another name. No name or id holds one.
      if (ref.includes("\0")) return []
      const exact = yield* threads(
        sql`
        SELECT * FROM threads WHERE id = ${ref} OR name = ${ref} OR editorId = ${ref} OR nativeSessionId = ${ref}
        ORDER BY id = ${ref} DESC, name = ${ref} DESC, editorId IS ${ref} DESC LIMIT 1`,
      )
      if (exact.length > 0 || ref.length < MIN_PREFIX) return exact
      return yield* threads(sql`SELECT * FROM threads WHERE id > ${ref} AND id < ${`${ref}~`} LIMIT 2`)
    }),
    ofFolder: (cwd) => threads(sql`SELECT * FROM threads WHERE ofFolder AND cwd = ${cwd} ORDER BY activeAt DESC`),
    list: ({ limit, offset }) =>
      listed(sql`
        SELECT ${sql.csv(Object.keys(ListedRow.fields))} FROM threads
        ORDER BY state = 'unloaded', activeAt DESC LIMIT ${limit} OFFSET ${offset}`),
    inUse: threads(sql`
      SELECT * FROM threads INDEXED BY threads_in_use
      WHERE owner IS NOT NULL OR state <> 'unloaded' OR leftovers <> '[]' ORDER BY rowid`),
    moved: (agent) =>
      threads(
        sql`SELECT * FROM threads INDEXED BY threads_moved WHERE editorId <> nativeSessionId AND agent = ${agent}`,
      ),
    // A host that has left keeps its row, with no boot id, for as long as a process of its own still runs.
    unused: threads(sql`
      SELECT * FROM threads INDEXED BY threads_unused
      WHERE editorId IS NOT NULL AND NOT prompted
        AND (owner IS NULL OR owner NOT IN (SELECT id FROM hosts WHERE bootId != ''))`),
    count: number(sql`SELECT count(*) AS n FROM threads`),
    claim: (id, from, to) =>
      sql`UPDATE threads SET owner = ${to} WHERE id = ${id} AND owner IS ${from} RETURNING *`.pipe(
        sql.withTransaction,
        threads,
        first,
      ),
    commit: (change) => stored(sql.withTransaction(commit(change))),
    remove: (id, fence) =>
      Effect.andThen(stored(sql.withTransaction(remove(id, fence))), Erasure.run(sql, Erasure.QUICK_BYTES)),
    finishErasing: Erasure.run(sql, Infinity),

    turn: (id, turn) => first(turns(sql`SELECT * FROM turns WHERE thread = ${id} AND id = ${turn}`)),
    openTurns: (id) =>
      turns(sql`
        SELECT * FROM turns INDEXED BY turns_open WHERE thread = ${id} AND state IN ('queued', 'submitted') ORDER BY seq`),
    queued: sql<{ thread: string; n: number }>`
      SELECT thread, count(*) AS n FROM turns INDEXED BY turns_open
      WHERE state IN ('queued', 'submitted') AND state = 'queued' GROUP BY thread`.pipe(
      Effect.map((rows) => new Map(rows.map(({ thread, n }) => [thread, n]))),
      stored,
    ),
    cursor: (id, back) =>
      back === 0
        ? number(sql`SELECT max(last) AS n FROM batches WHERE thread = ${id}`)
        : number(sql`SELECT seq - 1 AS n FROM turns WHERE thread = ${id} ORDER BY seq DESC LIMIT 1 OFFSET ${back - 1}`),
    events: (id, after, bytes) => stored(Batches.read(sql, id, after, bytes)),
    receipts: (id) =>
      Effect.map(receipts(sql`SELECT receipt FROM receipts WHERE thread = ${id} ORDER BY rowid`), (rows) =>
        rows.map(({ receipt }) => receipt),
      ),

    hosts: hosts(sql`SELECT * FROM hosts ORDER BY rowid`),
    addHost: (host) =>
      changed(sql`INSERT INTO hosts ${sql.insert(encodeHost(host))} ON CONFLICT DO NOTHING RETURNING 1`),
    saveHost: (host) =>
      Effect.asVoid(changed(sql`UPDATE hosts SET ${sql.update(encodeHost(host))} WHERE id = ${host.id}`)),
    removeHost: (id) => Effect.asVoid(changed(sql`DELETE FROM hosts WHERE id = ${id}`)),
    shrink: stored(Effect.asVoid(sql`PRAGMA shrink_memory`)),
  })
})

/** The store in one SQLite file, which is made if need be. `:memory:` gives one that lasts as long as the Layer. */
export const layer = (filename: string): Layer.Layer<Store, TorporError> =>
  Layer.effect(
    Store,
    Layer.build(Sqlite.layer(filename)).pipe(
      stored,
      Effect.flatMap((client) => Effect.provideContext(make, client)),
      Effect.flatMap((store) => (filename === ":memory:" ? Effect.succeed(store) : StoreFile.around(store, filename))),
      Effect.mapError((error) =>
        error.reason._tag === "StoreFailed" && !error.message.includes(filename)
          ? storeFailed(`${filename}: ${error.reason.detail}`)
          : error,
      ),
    ),
  )
