/** `TORPOR_MEASURE=1 npm run test:agents -- codex-memory`: what ten idle threads hold, beside plain Codex. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Witness from "../src/testing/Witness.ts"
import { site } from "./codex-dropin-fixture.ts"

const SDK = new URL("../../../agents/node_modules/@modelcontextprotocol/sdk/dist/esm/server", import.meta.url).href

const server = `
  import { McpServer } from "${SDK}/mcp.js"
  import { StdioServerTransport } from "${SDK}/stdio.js"
  const server = new McpServer({ name: "tiny", version: "1.0.0" })
  server.registerTool("echo", {}, () => ({ content: [] }))
  await server.connect(new StdioServerTransport())`

/** Node gives memory back some time after its start. */
const SETTLE_MS = 90_000

const anonymousMb = (pid: number) =>
  Number(/^Anonymous:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]) / 1024

const measure = Effect.fnUntraced(function* (how: "plain" | "dropIn") {
  const place = yield* site({ furnish: ["quick", "stateful"], idleTimeoutMs: 30_000 })
  writeFileSync(place.sandbox.mcpServer, server)
  const client = yield* place[how]()
  for (const cwd of Arr.makeBy(10, (at) => place.inWorkspace(`folder-${at}`))) {
    mkdirSync(cwd)
    const id = yield* client.open({ cwd })
    for (const name of ["quick", "stateful"]) {
      yield* client.sees(
        "mcpServer/startupStatus/updated",
        (_) => _.threadId === id && _.name === name && _.status === "ready",
      )
    }
    yield* client.ask(id, "hello")
  }
  yield* Effect.sleep(SETTLE_MS)
  const pids = yield* Witness.pids(place.sandbox)
  const sizes = pids.map(anonymousMb)
  const total = sizes.reduce((sum, size) => sum + size)
  console.log(`${how}: ${pids.length} processes, ${total.toFixed(1)} MB (${sizes.map(Math.round).join(" ")})`)
  return total
}, Effect.scoped)

it.live.runIf(process.env.TORPOR_MEASURE)(
  "ten idle threads with two MCP servers each hold at most a sixth of what they do in plain Codex",
  () =>
    Effect.map(Effect.all([measure("plain"), measure("dropIn")], { concurrency: 2 }), ([plain, dropIn]) =>
      expect(dropIn).toBeLessThanOrEqual(plain / 6),
    ),
  300_000,
)
