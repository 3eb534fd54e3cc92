/** Props for the tests in which something goes wrong. */
import { existsSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { SqlClient } from "effect/sql/SqlClient"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Sqlite from "@torpor/core/store/Sqlite"
import * as Terminal from "./Terminal.ts"

export const isRoot = process.getuid?.() === 0

export const SMALL_AGENT = [process.execPath, resolve("packages/adapters/test/acpAgent.mjs")] as const

export const hasty = { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 100 } } } as const

/** A terminal in which the agent `small` is that command. */
export const withAgent = (command: readonly [string, ...ReadonlyArray<string>], closeTimeoutMs = 10_000) =>
  Terminal.make({
    config: {
      executionConnections: { idleUnload: { closeTimeoutMs } },
      agents: { small: { command, idleEvidence: "processes" } },
    },
  })

export const appears = (file: string) =>
  eventually(
    Effect.sync(() => existsSync(file)),
    Boolean,
  )

/** Runs statements on a store, as another program would. */
export const sql = (file: string, ...statements: ReadonlyArray<string>) =>
  SqlClient.use((sql) => Effect.forEach(statements, (_) => sql.unsafe(_))).pipe(Effect.provide(Sqlite.layer(file)))
