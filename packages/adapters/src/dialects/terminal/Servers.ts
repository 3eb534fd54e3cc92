/**
 * Tells when a woken agent's MCP servers are back. Its UI does not wait for them, and tells the model that their tools are gone
 * if a message comes first. Only its log of each server shows that one has connected.
 */
import { homedir } from "node:os"
import { basename, join } from "node:path"
import type { Env } from "@torpor/core/model/Thread"
import * as Files from "../../files/Files.ts"

/** Claude Code's own limit for a connection. */
const CONNECT_MS = 30_000
/** A server that has no log by then is no longer configured. */
const LOG_MS = 3000

export interface Servers {
  /** The servers that this process has connected to, by the folders of their logs. */
  readonly connected: () => ReadonlyArray<string>
  /** Whether each of these has connected, failed or had its time. */
  readonly areBack: (servers: ReadonlyArray<string>) => boolean
}

const logFolder = (env: Env, cwd: string): string => {
  const home = env.HOME || homedir()
  const caches =
    process.platform === "darwin" ? join(home, "Library/Caches") : env.XDG_CACHE_HOME || join(home, ".cache")
  return join(caches, "claude-cli-nodejs", cwd.replace(/[^a-zA-Z0-9]/g, "-"))
}

/** For a process that starts now. `sessionIds` are those that it has held: other tabs log to the same folders. */
export const make = (env: Env, cwd: string, sessionIds: () => ReadonlyArray<string>): Servers => {
  const startedAt = Date.now()
  // A log is named after the time at which it was begun.
  const earliest = new Date(startedAt).toISOString().replace(/[:.]/g, "-")
  const logOf = (server: string) =>
    Files.list(server)
      .filter((file) => basename(file) >= earliest)
      .map(Files.textOf)
      .filter((log) => sessionIds().some((id) => log.includes(id)))
      .join("")

  const isBack = (server: string) => {
    const log = logOf(server)
    return /Connection (established|failed)/.test(log) || Date.now() - startedAt > (log === "" ? LOG_MS : CONNECT_MS)
  }
  return {
    connected: () =>
      Files.list(logFolder(env, cwd)).filter((server) => logOf(server).includes("Connection established")),
    areBack: (servers) => servers.every(isBack),
  }
}
