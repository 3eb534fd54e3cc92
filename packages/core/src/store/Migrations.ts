import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { storeFailed, type TorporError } from "../model/TorporError.ts"

/**
 * Each entry is one store format. A released one is never edited, and a new one only adds, since a host of the release
 * before may still be running on the same file.
 */
export const migrations: ReadonlyArray<ReadonlyArray<string>> = [
  [
    `CREATE TABLE hosts (
      id TEXT PRIMARY KEY, kind TEXT NOT NULL, bootId TEXT NOT NULL, pid INTEGER NOT NULL, start REAL NOT NULL,
      socket TEXT, lineages TEXT NOT NULL
    )`,
    `CREATE UNIQUE INDEX one_daemon ON hosts (kind) WHERE kind = 'daemon'`,
    `CREATE TABLE threads (
      id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, cwd TEXT NOT NULL, ofFolder INTEGER NOT NULL,
      editorId TEXT UNIQUE, state TEXT NOT NULL, generation INTEGER NOT NULL, owner TEXT,
      nativeSessionId TEXT, prompted INTEGER NOT NULL, checkpoint TEXT NOT NULL,
      requested TEXT NOT NULL, accepted TEXT NOT NULL, offered TEXT NOT NULL, identity TEXT, pinned INTEGER NOT NULL,
      lineage TEXT, leftovers TEXT NOT NULL, quarantine TEXT, createdAt REAL NOT NULL, activeAt REAL NOT NULL
    )`,
    `CREATE UNIQUE INDEX threads_of_folder ON threads (cwd, agent) WHERE ofFolder`,
    `CREATE INDEX threads_by_session ON threads (nativeSessionId)`,
    `CREATE INDEX threads_listed ON threads (state = 'unloaded', activeAt DESC)`,
    `CREATE INDEX threads_in_use ON threads (id) WHERE owner IS NOT NULL OR state <> 'unloaded' OR leftovers <> '[]'`,
    `CREATE INDEX threads_moved ON threads (agent) WHERE editorId <> nativeSessionId`,
    `CREATE INDEX threads_unused ON threads (id) WHERE editorId IS NOT NULL AND NOT prompted`,
    `CREATE TABLE turns (
      thread TEXT NOT NULL, id TEXT NOT NULL, seq INTEGER NOT NULL, state TEXT NOT NULL, resendable INTEGER NOT NULL,
      PRIMARY KEY (thread, id)
    ) WITHOUT ROWID`,
    `CREATE INDEX turns_in_order ON turns (thread, seq)`,
    `CREATE INDEX turns_open ON turns (thread, seq) WHERE state IN ('queued', 'submitted')`,
    // One row holds consecutive events, as a JSON array that ends at the sequence number `last`.
    `CREATE TABLE batches (thread TEXT NOT NULL, last INTEGER NOT NULL, size INTEGER NOT NULL, events TEXT NOT NULL)`,
    `CREATE INDEX batches_in_order ON batches (thread, last, size)`,
    // A thread's one copy of its agent's replay, in parts. It stands for the events up to `seq`.
    `CREATE TABLE replays (thread TEXT NOT NULL, part INTEGER NOT NULL, seq INTEGER NOT NULL, updates TEXT NOT NULL)`,
    `CREATE UNIQUE INDEX replays_in_order ON replays (thread, part)`,
    `CREATE TABLE receipts (thread TEXT NOT NULL, receipt TEXT NOT NULL)`,
    `CREATE INDEX receipts_of_thread ON receipts (thread)`,
  ],
  [
    `ALTER TABLE threads ADD COLUMN reliance TEXT NOT NULL DEFAULT '{"state":{},"files":{}}'`,
    `ALTER TABLE threads ADD COLUMN previousMode TEXT`,
    `ALTER TABLE threads ADD COLUMN firstAgent TEXT`,
    `DROP INDEX threads_of_folder`,
    `CREATE UNIQUE INDEX threads_of_folder ON threads (cwd, coalesce(firstAgent, agent)) WHERE ofFolder`,
    `ALTER TABLE threads ADD COLUMN rules TEXT NOT NULL DEFAULT '[]'`,
    // Format 1 kept what "always" had allowed in the checkpoints of Claude Code and of Codex.
    `UPDATE threads SET rules = (
      SELECT json_group_array(json_object('id', id, 'label', label)) FROM (
        SELECT value AS id, value AS label FROM json_each(checkpoint, '$.grants.allow')
        UNION ALL SELECT 'folder:' || value, 'the folder ' || value
          FROM json_each(checkpoint, '$.grants.additionalDirectories')
        UNION ALL SELECT value, 'the request with the digest ' || value FROM json_each(checkpoint, '$.always')
      )
    ) WHERE agent IN ('claude-code', 'codex') AND json_valid(checkpoint)`,
    // Whether the row is the agent's list of commands.
    `ALTER TABLE batches ADD COLUMN commands INTEGER NOT NULL DEFAULT 0`,
    `CREATE INDEX batches_of_commands ON batches (thread) WHERE commands`,
    // The removals whose text may still be in the files. The first row stands for all that were made under format 1.
    `CREATE TABLE erasures (id INTEGER PRIMARY KEY AUTOINCREMENT)`,
    `INSERT INTO erasures DEFAULT VALUES`,
    // Where format 1 showed an editor a copy of the agent's replay, the thread's own events are not the whole conversation.
    `UPDATE threads SET checkpoint = json_set(checkpoint, '$.isMirror', json('false'))
      WHERE id IN (SELECT thread FROM replays) AND json_valid(checkpoint)`,
    `DELETE FROM replays`,
  ],
]

/** Brings the store up to date. A store that is current is only read, so that opening it takes no write lock. */
export const migrate: (sql: SqlClient) => Effect.Effect<void, SqlError | TorporError> = Effect.fnUntraced(
  function* (sql) {
    const format = Effect.map(sql<{ user_version: number }>`PRAGMA user_version`, ([row]) => row?.user_version ?? 0)
    if ((yield* format) === migrations.length) return

    yield* sql.withTransaction(
      Effect.gen(function* () {
        const found = yield* format
        if (found > migrations.length) {
          return yield* storeFailed(
            `it has format ${found}, and this Torpor knows ${migrations.length}. Upgrade Torpor.`,
          )
        }
        if (found === 0 && (yield* sql`SELECT 1 FROM sqlite_master LIMIT 1`).length > 0) {
          return yield* storeFailed("it is another program's database.")
        }
        for (const statement of migrations.slice(found).flat()) yield* sql.unsafe(statement)
        yield* sql.unsafe(`PRAGMA user_version = ${migrations.length}`)
      }),
    )
  },
)
