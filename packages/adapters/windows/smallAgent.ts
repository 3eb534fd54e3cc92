/** Starts a process that has no marker, prints its pid, and exits. That one runs until the file `finish` exists. */
export const orphan = String.raw`
const wait = "setInterval(() => (fs.existsSync('finish') || !fs.existsSync('agent.cjs')) && process.exit(), 100)"
const options = { detached: true, stdio: "ignore", env: { HOME: process.env.HOME } }
const child = require("node:child_process").spawn(process.execPath, ["-e", wait], options)
child.unref()
console.log(String(child.pid))
`

/**
 * An ACP agent. At the message `orphan`, it runs that program. After `linger`, it exits only once the file `leave` exists.
 * It answers any other with its folder and its arguments.
 */
export const source = String.raw`
const { execFileSync } = require("node:child_process")
const { existsSync } = require("node:fs")
const replies = {
  orphan: () => execFileSync(process.execPath, ["-e", ${JSON.stringify(orphan)}], { encoding: "utf8" }).trim(),
  linger: () => (setInterval(() => existsSync("leave") && process.exit(), 100), "lingering"),
}
const send = (frame) => console.log(JSON.stringify({ jsonrpc: "2.0", ...frame }))
const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }),
  "session/new": () => ({ sessionId: crypto.randomUUID() }),
  "session/load": () => ({}),
  "session/prompt": ({ sessionId, prompt }) => {
    const text = replies[prompt.at(-1).text]?.() ?? JSON.stringify([process.cwd(), ...process.argv.slice(2)])
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } }
    send({ method: "session/update", params: { sessionId, update } })
    return { stopReason: "end_turn" }
  },
}
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line)
  if (id === undefined) return
  send(methods[method] ? { id, result: methods[method](params) } : { id, error: { code: -32601, message: "Method not found" } })
})
`
