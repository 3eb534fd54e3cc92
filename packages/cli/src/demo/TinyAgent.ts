/** The demo's stand-in where Claude Code is not installed: an ACP agent that keeps its history in its home. */
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { readFileSync, writeFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import * as Schema from "effect/Schema"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import * as Lines from "@torpor/core/wire/Lines"

const Blocks = Schema.Array(Schema.Struct({ text: Schema.String }))
const History = Schema.Array(Schema.Struct({ role: Schema.Literals(["user", "assistant"]), content: Schema.String }))
const decodeSession = Schema.decodeUnknownSync(
  Schema.Struct({ sessionId: Schema.String, prompt: Schema.optional(Blocks) }),
)
const decodeReply = Schema.decodeUnknownSync(Schema.Struct({ content: Blocks }))

const fileOf = (sessionId: string) => join(homedir(), `${encodeURIComponent(sessionId)}.json`)
const load = (sessionId: string) =>
  Schema.decodeSync(Schema.fromJsonString(History))(readFileSync(fileOf(sessionId), "utf8"))
const save = (sessionId: string, history: typeof History.Type) =>
  writeFileSync(fileOf(sessionId), JSON.stringify(history))
const textOf = (blocks: typeof Blocks.Type) => blocks.map(({ text }) => text).join("")

const say = (sessionId: string, { role, content: text }: (typeof History.Type)[number]) =>
  peer.notify("session/update", {
    sessionId,
    update: { sessionUpdate: `${role === "user" ? "user" : "agent"}_message_chunk`, content: { type: "text", text } },
  })

const reply = async (messages: typeof History.Type): Promise<string> => {
  const seconds = /^background: sleep (\d+)$/.exec(messages.at(-1)?.content ?? "")?.[1]
  if (seconds !== undefined) {
    const [program, ...args]: [string, ...Array<string>] =
      process.platform === "win32"
        ? [process.execPath, "-e", `setTimeout(() => {}, ${seconds}000)`]
        : ["sleep", seconds]
    spawn(program, args, { detached: true, stdio: "ignore", windowsHide: true }).unref()
    return "Started."
  }
  const body = JSON.stringify({ model: "tiny", messages, tools: [{ name: "none", input_schema: {} }] })
  const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", body })
  return textOf(decodeReply(await response.json()).content)
}

const methods: Record<string, (params: unknown) => Promise<object>> = {
  initialize: async () => ({
    protocolVersion: 1,
    agentInfo: { name: "torpor-demo", version: "1" },
    agentCapabilities: { loadSession: true },
  }),
  "session/new": async () => {
    const sessionId = randomUUID()
    save(sessionId, [])
    return { sessionId }
  },
  "session/load": async (params) => {
    const { sessionId } = decodeSession(params)
    for (const message of load(sessionId)) say(sessionId, message)
    return {}
  },
  "session/prompt": async (params) => {
    const { sessionId, prompt = [] } = decodeSession(params)
    const messages = [...load(sessionId), { role: "user", content: textOf(prompt) } as const]
    const answer = { role: "assistant", content: await reply(messages) } as const
    save(sessionId, [...messages, answer])
    say(sessionId, answer)
    return { stopReason: "end_turn" }
  },
}

const peer: JsonRpc.Peer = JsonRpc.make({
  write: (frame) => process.stdout.write(`${JSON.stringify(frame)}\n`),
  onIncoming: ({ id, method, params }) => {
    if (id === undefined) return
    if (methods[method] === undefined)
      return peer.reject(id, { code: JsonRpc.Code.method, message: "Method not found" })
    methods[method](params).then(
      (result) => peer.respond(id, result),
      (error) => peer.reject(id, { code: JsonRpc.Code.internal, message: String(error) }),
    )
  },
})

Lines.read(process.stdin, { onFrame: peer.receive, onBadLine: () => {} })
process.stdin.on("end", () => process.exit())
