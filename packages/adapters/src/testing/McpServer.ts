/**
 * A stdio MCP server, which exits when its stdin closes. It is source text so that a bundle can write it out as a
 * program of its own. Its first argument picks its kind:
 *
 * | Kind       | Tools                                                                                            |
 * | ---------- | ------------------------------------------------------------------------------------------------ |
 * | any other  | `echo {text}` answers `echo: TEXT`.                                                              |
 * | `slow`     | The same, but the server takes two seconds to start.                                             |
 * | `stateful` | `count` answers `count: N`, for the Nth call to this process.                                    |
 * | `parent`   | `echo`, and `start {until}`, whose child runs until that file exists and then makes `FILE.done`. |
 *
 * A `parent` also has a worker, such as `cat`, from its start to its end.
 */
export const source: string = `import { spawn } from "node:child_process"
import { createInterface } from "node:readline"

const kind = process.argv[2]
const taking = (...names) => ({
  type: "object",
  properties: Object.fromEntries(names.map((name) => [name, { type: "string" }])),
  required: names,
})

const run = ([program, ...args], stdio) => spawn(program, args, { stdio, windowsHide: true })
const poll = "const [, f] = process.argv; setInterval(() => fs.existsSync(f) && process.exit(fs.writeFileSync(f + '.done', '')), 100)"
const [build, cat] =
  process.platform === "win32"
    ? [[process.execPath, "-e", poll], [process.execPath, "-e", "process.stdin.resume()"]]
    : [["sh", "-c", 'until [ -e "$0" ]; do sleep 0.1; done; touch "$0.done"'], ["cat"]]

let calls = 0
const echo = { description: "Repeats the text.", inputSchema: taking("text"), run: ({ text }) => "echo: " + text }
const count = { description: "Counts its calls.", inputSchema: taking(), run: () => "count: " + ++calls }
const start = {
  description: "Starts a build.",
  inputSchema: taking("until"),
  run: ({ until }) => {
    run([...build, until], "ignore").unref()
    return "started"
  },
}
const tools = { stateful: { count }, parent: { echo, start } }[kind] ?? { echo }

const worker = kind === "parent" ? run(cat, ["pipe", "ignore", "ignore"]) : undefined
if (kind === "slow") await new Promise((resolve) => setTimeout(resolve, 2000))

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "tiny", version: "1.0.0" },
  }),
  ping: () => ({}),
  "tools/list": () => ({ tools: Object.entries(tools).map(([name, tool]) => ({ name, ...tool })) }),
  "tools/call": (params) => ({ content: [{ type: "text", text: tools[params.name].run(params.arguments) }] }),
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  if (id === undefined) continue
  const outcome = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } }
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }))
}
worker?.stdin.end()
`
