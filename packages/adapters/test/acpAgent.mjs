// A small ACP agent, for what no real one does on request. It keeps its sessions, and a log of all it reads, in its home.
//   --forgetful  opens any session id      --no-replay  has `resume` and no `load`
//   --no-resume  has neither               --login      wants `authenticate` in each process
//   --commands   names its slash commands once a session is open
// While its home has a file named `stubborn` it refuses a mode, with `logged-out` a session, and with `expired-METHOD` a login.
// With `hang`, it never answers `session/new`.
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { setTimeout } from "node:timers/promises"

const has = (flag) => process.argv.includes(flag)
const file = (name) => join(process.env.HOME, name)
const send = (frame) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`)
const chunk = (sessionId, who, text) =>
  send({
    method: "session/update",
    params: { sessionId, update: { sessionUpdate: `${who}_message_chunk`, content: { type: "text", text } } },
  })
const fail = (code, message, data) => Promise.reject({ code, message, data })

const open = new Map()
const answers = new Map()
let isLoggedIn = !has("--login")
let asked = 0
let onCancel = () => {}

const ask = (method, params) =>
  new Promise((resolve) => {
    answers.set(asked, resolve)
    send({ id: asked++, method, params })
  })

const controls = ({ mode, fast }) => ({
  modes: { currentModeId: mode, availableModes: ["careful", "bold"].map((id) => ({ id, name: id })) },
  configOptions: [{ id: "fast", name: "Fast", type: "boolean", currentValue: fast }],
})

const start = (sessionId) => {
  if (!isLoggedIn) return fail(-32000, "Authentication required")
  if (existsSync(file("logged-out"))) return fail(-32000, "Sign in first", { details: "no key" })
  open.set(sessionId, { mode: "bold", fast: false })
  const update = {
    sessionUpdate: "available_commands_update",
    availableCommands: [{ name: "compact", description: "" }],
  }
  if (has("--commands")) setImmediate(send, { method: "session/update", params: { sessionId, update } })
  return { sessionId, ...controls(open.get(sessionId)) }
}

const restore = ({ sessionId }, replays) => {
  if (!existsSync(file(sessionId))) return has("--forgetful") ? start(sessionId) : fail(-32002, "Resource not found")
  const rows = replays ? readFileSync(file(sessionId), "utf8").split("\n").filter(Boolean) : []
  for (const row of rows) chunk(sessionId, ...JSON.parse(row))
  return start(sessionId)
}

const commands = {
  settings: (sessionId) => JSON.stringify(open.get(sessionId)),
  environment: () => JSON.stringify(process.env),
  wait: () => new Promise((resolve) => (onCancel = resolve)),
  die: () => process.exit(3),
  job: () => String(spawn("sleep", ["600"], { stdio: "ignore" }).pid),
  terminal: async (sessionId) => (await ask("terminal/create", { sessionId, command: "make" })).terminalId,
  release: async (sessionId) => JSON.stringify(await ask("terminal/release", { sessionId, terminalId: "t1" })),
  approval: async (sessionId) => {
    const options = ["allow_once", "reject_once"].map((kind) => ({ kind, name: kind, optionId: kind }))
    const toolCall = { toolCallId: "call", title: "Do it" }
    return (await ask("session/request_permission", { sessionId, toolCall, options })).outcome.optionId
  },
  "always or never": async (sessionId) => {
    const options = ["allow_always", "reject_once"].map((kind) => ({ kind, name: `The ${kind}`, optionId: kind }))
    const toolCall = { toolCallId: "call", title: "Do it" }
    return JSON.stringify((await ask("session/request_permission", { sessionId, toolCall, options })).outcome)
  },
  flood: async (sessionId) => {
    for (let count = 1; count <= 20_000; count++) {
      if (!chunk(sessionId, "agent", `${count} `.padEnd(1000))) await once(process.stdout, "drain")
      if (count % 100 === 0) writeFileSync(file("flooded"), String(count))
    }
    return "done"
  },
}

const methods = {
  initialize: () => ({
    protocolVersion: 1,
    agentInfo: { name: "small", version: "1" },
    agentCapabilities: {
      loadSession: !has("--no-replay") && !has("--no-resume"),
      sessionCapabilities: { close: {}, ...(has("--no-replay") && { resume: {} }) },
    },
  }),
  authenticate: ({ methodId }) =>
    existsSync(file(`expired-${methodId}`)) ? fail(-32000, "Expired") : ((isLoggedIn = true), {}),
  "session/new": () => (existsSync(file("hang")) ? new Promise(() => {}) : start(randomUUID())),
  "session/load": (params) => restore(params, true),
  "session/resume": (params) => restore(params, false),
  "session/list": () => ({ sessions: [...open.keys()].map((sessionId) => ({ sessionId })) }),
  "session/close": ({ sessionId }) => (open.delete(sessionId), {}),
  "session/delete": ({ sessionId }) => (open.delete(sessionId), rmSync(file(sessionId), { force: true }), {}),
  "session/cancel": () => onCancel(),
  "session/set_mode": ({ sessionId, modeId }) =>
    existsSync(file("stubborn")) ? fail(-32603, "No") : ((open.get(sessionId).mode = modeId), {}),
  "session/set_config_option": ({ sessionId, value }) => {
    open.get(sessionId).fast = value
    return { configOptions: controls(open.get(sessionId)).configOptions }
  },
  "session/prompt": async ({ sessionId, prompt: [{ text }] }) => {
    if (!open.has(sessionId)) return fail(-32002, "Resource not found")
    const reply = text in commands ? await commands[text](sessionId) : `Heard ${text}`
    if (reply === undefined) return { stopReason: "cancelled" }
    chunk(sessionId, "agent", reply)
    appendFileSync(file(sessionId), `${JSON.stringify(["user", text])}\n${JSON.stringify(["agent", reply])}\n`)
    return { stopReason: "end_turn" }
  },
  _echo: (params) => params,
  _hold: async () => (await ask("_release", {}), {}),
}

for await (const line of createInterface({ input: process.stdin })) {
  appendFileSync(file("heard"), `${line}\n`)
  const { id, method, params, result } = JSON.parse(line)
  if (method === undefined) answers.get(id)?.(result)
  else
    Promise.resolve(method in methods ? methods[method](params) : fail(-32601, "Method not found")).then(
      (result) => id !== undefined && send({ id, result }),
      (error) => id !== undefined && send({ id, error }),
    )
}
// It stays for as long as its home has a file named `slow-exit`.
while (existsSync(file("slow-exit"))) await setTimeout(20)
// As Qwen Code does. On a socket, that ends the output of every process that shares it.
process.stdout.end(() => process.exit(0))
