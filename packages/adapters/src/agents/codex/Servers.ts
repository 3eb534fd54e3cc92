/** Codex's MCP servers: when they are ready, and which of them a call uses. */
import type { Signal } from "@torpor/core/adapter/Adapter"

/** How long a server that is starting is waited for. One that hangs would otherwise hold up every wake for a minute. */
export const PATIENCE_MS = 15_000

/** By default, a turn waits one second for a server that is starting, and then goes on without its tools. */
export const waitingConfig = { mcp_optional_startup_grace_ms: PATIENCE_MS }

/** Codex names itself as the server of a call that lists the resources of all servers. */
export const used = (server: string | null | undefined): Signal => ({
  _tag: "UsedServer",
  name: server === "codex" ? null : (server ?? null),
})
