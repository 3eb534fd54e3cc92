/** Codex's MCP servers: when they are ready, and which of them a call uses. */
import { readdirSync, readFileSync } from "node:fs"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Signal } from "@torpor/core/adapter/Adapter"
import type { Process, ProcessError } from "@torpor/core/process/ProcessTable"

/** How long a server that is starting is waited for. One that hangs would otherwise hold up every wake for a minute. */
export const PATIENCE_MS = 15_000

/** By default, a turn waits one second for a server that is starting, and then goes on without its tools. */
export const waitingConfig = { mcp_optional_startup_grace_ms: PATIENCE_MS }

/** Codex names itself as the server of a call that lists the resources of all servers. */
export const used = (server: string | null | undefined): Signal => ({
  _tag: "UsedServer",
  name: server === "codex" ? null : (server ?? null),
})

/** One file of each of a process's threads. Fails on a system that does not list threads, and if one ends meanwhile. */
export const readThreads = ({ pid }: Process, file: string): Effect.Effect<Array<string>, Cause.UnknownError> =>
  Effect.try(() =>
    readdirSync(`/proc/${pid}/task`).map((id) => readFileSync(`/proc/${pid}/task/${id}/${file}`, "utf8")),
  )

const LOOK_MS = 25
const QUIET_LOOKS = 4

/**
 * Waits for servers whose start cannot be seen, as behind codex-acp. One that has started waits for input: for a moment, none
 * of its threads is running, or waiting for a core or the disk. Where that cannot be read, none is.
 */
export const awaitRest = (look: Effect.Effect<ReadonlyArray<Process>, ProcessError>): Effect.Effect<void> =>
  Effect.gen(function* () {
    for (let quiet = 0; quiet < QUIET_LOOKS; yield* Effect.sleep(LOOK_MS)) {
      const servers = yield* look
      if (servers.length === 0) return
      const stats = yield* Effect.forEach(servers, (_) => Effect.orElseSucceed(readThreads(_, "stat"), () => []))
      quiet = stats.flat().some((stat) => /\) [RD] /.test(stat)) ? 0 : quiet + 1
    }
  }).pipe(Effect.timeoutOption(PATIENCE_MS), Effect.ignore({ log: "Debug" }))
