/** A thread's events, as rows of the table `batches`. A reply takes about the room of its text, however it was streamed. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import * as Chunks from "../model/Chunks.ts"
import type { Event } from "../model/Event.ts"
import type { ThreadId } from "../model/Thread.ts"
import { storeFailed, type TorporError } from "../model/TorporError.ts"
import { IF_DAMAGED } from "./Sqlite.ts"

/**
 * Consecutive chunks are stored as one event, with the number of the last. `lengths` has the length of each one's text,
 * so that a reader who has seen the first of them can be given only the rest.
 */
type Stored = Event & { lengths?: Array<number> }

/** A row of this size is not added to, so that a commit rewrites little however long the reply is. */
const FULL_ROW = 8 * 1024

// Events are not validated again: a history can be millions of them, and a newer host may have added kinds.
const parse = Option.liftThrowable((events: string): Array<Stored> => Array.from(JSON.parse(events)))

const textOf = (event: Event) => (event.type === "update" ? Chunks.textOf(event.update) : undefined)

/** Adds an event to the end of a row, as more text of the row's last chunk if it can be. */
const push = (row: Array<Stored>, event: Event): void => {
  const last = row.at(-1)
  const follows = last?.seq === event.seq - 1
  if (follows && last.type === "update" && event.type === "update" && last.turn === event.turn) {
    const update = Chunks.join(last.update, event.update)
    if (update !== undefined) {
      const lengths = last.lengths ?? [textOf(last)?.length ?? 0]
      lengths.push(textOf(event)?.length ?? 0)
      return void row.splice(-1, 1, { ...last, seq: event.seq, update, lengths })
    }
  }
  row.push(event)
}

/** An event without the chunks that are numbered up to `after`. */
const unseen = (stored: Stored, after: number): Event => {
  if (stored.lengths === undefined || stored.type !== "update") return stored
  const { lengths, ...event } = stored
  const seen = lengths.slice(0, Math.max(0, lengths.length - (event.seq - after))).reduce((a, b) => a + b, 0)
  return { ...event, update: Chunks.withText(event.update, textOf(event)?.slice(seen) ?? "") }
}

/** An agent lists its commands at every start, in up to half a megabyte. A list gets a row that the next one replaces. */
const listsCommands = (event: Event) =>
  event.type === "update" && event.update.sessionUpdate === "available_commands_update"

const insert = (sql: SqlClient, thread: ThreadId, row: ReadonlyArray<Stored>) => {
  const events = JSON.stringify(row)
  const columns = { thread, last: row.at(-1)?.seq, size: events.length, events, commands: row.some(listsCommands) }
  return sql`INSERT INTO batches ${sql.insert(columns)}`
}

/** Takes the thread's last row out of the table if more may be added to it, and returns its events. */
const reopenLast = Effect.fnUntraced(function* (sql: SqlClient, thread: ThreadId) {
  const [row] = yield* sql<{ id: number; events: string }>`
      SELECT rowid AS id, events FROM batches
      WHERE thread = ${thread} AND last = (SELECT max(last) FROM batches WHERE thread = ${thread})
        AND size < ${FULL_ROW} AND NOT commands`
  // A damaged row is left as it is, and does not keep the thread from going on.
  const events = row && Option.getOrUndefined(parse(row.events))
  if (row === undefined || events === undefined) return []
  yield* sql`DELETE FROM batches WHERE rowid = ${row.id}`
  return events
})

const appendRow = Effect.fnUntraced(function* (
  sql: SqlClient,
  thread: ThreadId,
  events: Arr.NonEmptyReadonlyArray<Event>,
) {
  const [first] = events
  if (listsCommands(first)) yield* sql`DELETE FROM batches WHERE thread = ${thread} AND commands`
  if (events.every((event) => textOf(event) === undefined)) return yield* insert(sql, thread, events)

  const row = textOf(first) === undefined ? [] : yield* reopenLast(sql, thread)
  for (const event of events) push(row, event)
  return yield* insert(sql, thread, row)
})

/** To be run in a transaction. */
export const append = (
  sql: SqlClient,
  thread: ThreadId,
  events: ReadonlyArray<Event>,
): Effect.Effect<unknown, SqlError> => {
  const rows = Arr.isReadonlyArrayNonEmpty(events) ? Arr.groupWith(events, (a, b) => ![a, b].some(listsCommands)) : []
  return Effect.forEach(rows, (row) => appendRow(sql, thread, row))
}

export const read: (
  sql: SqlClient,
  thread: ThreadId,
  after: number,
  bytes: number,
) => Effect.Effect<ReadonlyArray<Event>, SqlError | TorporError> = Effect.fnUntraced(
  function* (sql, thread, after, bytes) {
    const following = sql`FROM batches WHERE thread = ${thread} AND last > ${after} ORDER BY last`
    const sizes = yield* sql<{ size: number }>`SELECT size ${following} LIMIT 512`
    if (sizes.length === 0) return []
    // By count and not by number, since another host may add to the last row between the two queries.
    const count = sizes.findIndex(({ size }) => (bytes -= size) <= 0) + 1 || sizes.length
    const rows = yield* sql<{ events: string }>`SELECT events ${following} LIMIT ${count}`
    const parsed = Option.all(rows.map(({ events }) => parse(events)))
    if (Option.isNone(parsed)) return yield* storeFailed(`the history after event ${after} is damaged. ${IF_DAMAGED}`)
    return parsed.value.flat().flatMap((event) => (event.seq > after ? [unseen(event, after)] : []))
  },
)
