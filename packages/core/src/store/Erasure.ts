/**
 * Gets the text of removed threads out of the store's files. `secure_delete` overwrites the rows themselves, but copies
 * stay in the WAL, in the unused parts of pages, and wherever an earlier release left them. So the file is rewritten.
 */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { ThreadId } from "../model/Thread.ts"
import { LOCK_WAIT_MS } from "./Sqlite.ts"

/** A rewrite holds up this host and every other writer. Up to this size, that takes well under a second. */
export const QUICK_BYTES = 64 * 1024 * 1024

/** Other hosts hold their locks for a moment only. A backup tool may hold one for long, and is not waited for. */
const WAIT_MS = 1000

/** Notes, in the transaction that removes a thread, that a rewrite is due. A thread with no conversation needs none. */
export const request = (sql: SqlClient, thread: ThreadId): Effect.Effect<unknown, SqlError> => sql`
  INSERT INTO erasures SELECT NULL
  WHERE EXISTS (SELECT 1 FROM turns WHERE thread = ${thread}) OR EXISTS (SELECT 1 FROM replays WHERE thread = ${thread})`

/** Rewrites the file if that is due and it holds at most `maxBytes`. What is not finished stays due. */
export const run = (sql: SqlClient, maxBytes: number): Effect.Effect<void> =>
  Effect.gen(function* () {
    const [due] = yield* sql<{ id: number }>`SELECT id FROM erasures ORDER BY id DESC LIMIT 1`
    if (due === undefined) return
    const [used] = yield* sql<{ bytes: number }>`
      SELECT (page_count - freelist_count) * page_size AS bytes
      FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
    const isSmall = (used?.bytes ?? 0) <= maxBytes

    yield* sql.unsafe(`PRAGMA busy_timeout = ${WAIT_MS}`)
    // The WAL is emptied even if there was no room on the disk for the rewrite.
    const rewrite = yield* Effect.exit(isSmall ? sql`VACUUM` : Effect.void)
    const [checkpoint] = yield* sql<{ busy: number }>`PRAGMA wal_checkpoint(TRUNCATE)`
    yield* rewrite
    if (checkpoint?.busy !== 0) yield* putOff("another program is using the store.")
    else if (isSmall) yield* sql.withTransaction(sql`DELETE FROM erasures WHERE id <= ${due.id}`)
  }).pipe(
    Effect.catch(({ message }) => putOff(message)),
    Effect.ensuring(Effect.ignore(sql.unsafe(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`))),
  )

const putOff = (why: string) =>
  Effect.logWarning(`The text of removed threads may stay in the store's files until a host next stops: ${why}`)
