/** Codex's MCP servers: when they are ready, and which of them a call uses. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Signal } from "@torpor/core/adapter/Adapter"
import type { Client } from "../../wire/RpcAgent.ts"
import type * as Wire from "../../dialects/app-server/Wire.ts"

/** How long a server that is starting is waited for. One that hangs would otherwise hold up every wake for a minute. */
export const PATIENCE_MS = 15_000

/** By default, a turn waits one second for a server that is starting, and then goes on without its tools. */
export const waitingConfig = { mcp_optional_startup_grace_ms: PATIENCE_MS }

/** Waits until each configured server has started or failed. Asked for all at once, Codex would start a second copy. */
export const awaitReady = (agent: Client, threadId: string, { mcp_servers }: Wire.Config): Effect.Effect<void> => {
  const status = (serverName: string) =>
    Effect.exit(
      agent.request("mcpServerStatus/list", { threadId, serverName, detail: "toolsAndAuthOnly" }, Schema.Unknown),
    )
  const all = Effect.forEach(Object.keys(mcp_servers ?? {}), status, { concurrency: "unbounded" })
  return Effect.asVoid(Effect.timeoutOption(all, PATIENCE_MS))
}

/** Codex names itself as the server of a call that lists the resources of all servers. */
export const used = (server: string | null | undefined): Signal => ({
  _tag: "UsedServer",
  name: server === "codex" ? null : (server ?? null),
})
