/** From a message to the first text of the reply, for an unloaded thread: a Host beside the bare binary's `--resume`. */
import { type ChildProcess, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { writeFileSync } from "node:fs"
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as LiveHost from "@torpor/adapters/testing/LiveHost"
import * as McpServer from "@torpor/adapters/testing/McpServer"
import * as Follow from "@torpor/core/protocol/Follow"
import { replyText } from "@torpor/core/model/Event"
import { begin, beginWithSpare } from "../packages/adapters/test/claude-code.ts"
import type { Benchmark } from "./Benchmark.ts"
import * as Race from "./Race.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

const flags = [
  "-p",
  "--verbose",
  "--input-format=stream-json",
  "--output-format=stream-json",
  "--include-partial-messages",
  "--permission-prompt-tool=stdio",
]

/** The floor: the message is written at once, with no handshake and no check. The first run begins the session. */
const bare = ({ sandbox }: LiveHost.LiveHost): Race.Subject => {
  const id = randomUUID()
  let last: ChildProcess | undefined
  const turn = async (mark: () => void) => {
    const { cwd, env } = sandbox
    // A session of its own, as under a Host: Linux shares a busy CPU by session.
    const child = spawn("claude", [...flags, last ? "--resume" : "--session-id", id], { cwd, env, detached: true })
    last = child
    child.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content: "hello" } })}\n`)
    for await (const line of createInterface({ input: child.stdout })) {
      if (line.includes('"text_delta"')) mark()
      else if (line.includes('"type":"result"') && line.includes(Site.REPLY)) return
    }
    throw new Error("The bare binary gave no reply.")
  }
  return {
    name: "bare `claude --resume`",
    sandbox,
    inProcess: true,
    run: (mark) => Effect.promise(() => turn(mark)),
    after: Effect.promise(async () => last && (last.stdout?.resume(), last.stdin?.end(), once(last, "close"))),
  }
}

const hosted = (live: LiveHost.LiveHost & LiveHost.LiveThread, rest: Race.Step): Race.Subject => ({
  name: "Host",
  sandbox: live.sandbox,
  inProcess: true,
  run: (mark) =>
    Effect.flatMap(live.host.send({ thread: live.thread, content: "hello" }), (sent) =>
      Stream.runForEach(Follow.turn(live.host, sent), (event) => Effect.sync(() => replyText(event) && mark())),
    ),
  after: Effect.andThen(live.unload, rest),
})

/** The agents bring the official SDK with them. Most servers are built on it. */
const SDK = new URL("../agents/node_modules/@modelcontextprotocol/sdk/dist/esm/server", import.meta.url).href

export const sdkServer: string = `
  import { McpServer } from "${SDK}/mcp.js"
  import { StdioServerTransport } from "${SDK}/stdio.js"
  const server = new McpServer({ name: "tiny", version: "1.0.0" })
  server.registerTool("echo", {}, () => ({ content: [] }))
  await server.connect(new StdioServerTransport())`

const servers = {
  "": undefined,
  ", with a 20-line MCP server": McpServer.source,
  ", with a server on the MCP SDK": sdkServer,
}

const measure = Effect.fnUntraced(function* ([suffix, server]: [string, string | undefined]) {
  const mcp = server !== undefined
  const [live, spared] = [yield* begin({ mcp }), yield* beginWithSpare({ mcp })]
  if (mcp) for (const { sandbox } of [live, spared]) writeFileSync(sandbox.mcpServer, server)
  const subjects = {
    baseline: bare(live),
    cold: hosted(live, Effect.void),
    // An MCP server is still starting when its agent reaches the gate.
    spare: hosted(spared, Effect.andThen(spared.parked, Usage.quiet(spared.sandbox))),
  }
  const { baseline, cold, spare } = yield* Race.run({ rounds: 11, warmUp: 2 }, subjects)
  const { body } = yield* spared.model.asked("hello")
  if (mcp && !body.includes("mcp__tiny__echo")) throw new Error("The MCP server did not start.")
  return [
    { measure: `Wake through the Host${suffix}`, unit: "ms", baseline, torpor: cold, target: Row.times(1.15) },
    {
      measure: `Wake into a spare${suffix}`,
      unit: "ms",
      baseline,
      torpor: spare,
      target: Row.times(mcp ? 1 / 4 : 1 / 2),
    },
  ]
}, Effect.scoped)

export const wake: Benchmark = Effect.map(Effect.forEach(Object.entries(servers), measure), (rows) => rows.flat())
