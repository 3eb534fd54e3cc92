/** `torpor codex app-server` beside plain Codex, under a client that keeps its threads open. */
import { spawn } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { connect } from "../packages/cli/test/codexClient.ts"
import * as Benchmark from "./Benchmark.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import { sdkServer } from "./Wakes.ts"

const THREADS = 10
const SERVERS = ["first", "second"]

/** Each thread has a folder of its own. In one folder, Codex would start later threads' servers only at their first call. */
const threads = Effect.fnUntraced(function* ({ sandbox, env, home }: Site.Site, [file = "", ...args]: Site.Command) {
  const idleUnload = { mode: "enforce", idleTimeoutMs: 2000 }
  writeFileSync(home.configFile, JSON.stringify({ executionConnections: { idleUnload } }))
  writeFileSync(sandbox.mcpServer, sdkServer)
  const server = { command: process.execPath, args: [sandbox.mcpServer] }
  const config = Object.fromEntries(SERVERS.map((name) => [`mcp_servers.${name}`, server]))

  const child = spawn(file, [...args, "app-server"], { cwd: sandbox.cwd, env })
  child.stderr.resume()
  const client = connect(child)
  yield* client.initialize()
  for (const cwd of Arr.makeBy(THREADS, (at) => join(sandbox.cwd, String(at)))) {
    mkdirSync(cwd)
    const id = yield* client.open({ cwd, config })
    for (const name of SERVERS) {
      yield* client.sees(
        "mcpServer/startupStatus/updated",
        (_) => _.threadId === id && _.name === name && _.status === "ready",
      )
    }
    yield* client.ask(id, "hello")
  }
})

export const memory: Benchmark.Benchmark = Benchmark.memory(
  `${THREADS} idle Codex threads with two MCP servers each`,
  Row.times(1 / 6),
  { name: "codex app-server", agent: "codex", fill: (site) => threads(site, ["codex"]) },
  {
    name: "torpor codex app-server",
    agent: "codex",
    // Torpor and Codex stay.
    fill: (site) => Effect.andThen(threads(site, Site.torpor("codex")), site.drained(2)),
  },
)
