/** What a client or an agent may send, however odd or large. */
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs"
import { connect } from "node:net"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { crc32, deflateSync } from "node:zlib"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Home from "@torpor/core/config/Home"
import * as Client from "@torpor/core/client/Client"
import * as Proc from "@torpor/adapters/testing/witness/Linux"
import * as Terminal from "./Terminal.ts"
import { SMALL_AGENT, withAgent } from "./trouble.ts"

const MiB = 2 ** 20
const DEEP = `${"[".repeat(50_000)}${"]".repeat(50_000)}`

const request = (id: number, method: string, params: string) =>
  `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}\n`

const dial = Effect.fnUntraced(function* (home: Home.Home, version = 1) {
  const socket = connect(Home.daemonSocket(home))
  yield* Effect.addFinalizer(() => Effect.sync(() => socket.destroy()))
  socket.write(request(0, "initialize", `{"version":${version}}`))
  const [greeting] = yield* Effect.promise(() => once(socket, "data"))
  return { socket, greeting: JSON.parse(String(greeting)) }
})

/** A square of noise, which does not compress: 4 MiB and a little. */
const png = (side = 1183) => {
  const word = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex")
  const chunk = (type: string, data: Buffer) => {
    const body = Buffer.concat([Buffer.from(type), data])
    return [word(data.length), body, word(crc32(body))]
  }
  const rows = Array.from({ length: side }, () => randomBytes(side * 3 + 1).fill(0, 0, 1))
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    ...chunk("IHDR", Buffer.concat([word(side), word(side), Buffer.of(8, 2, 0, 0, 0)])),
    ...chunk("IDAT", deflateSync(Buffer.concat(rows), { level: 0 })),
    ...chunk("IEND", Buffer.of()),
  ])
}

describe("a large message", () => {
  it.live("with 32 MiB of images reaches the model, and the thread unloads and resumes", () =>
    Effect.gen(function* () {
      const { ok, model, sandbox, home } = yield* Terminal.make()
      const files = Array.from({ length: 8 }, (_, index) => join(sandbox.cwd, `${index}.png`))
      for (const file of files) writeFileSync(file, png())
      expect(statSync(files[0]!).size * files.length).toBeGreaterThan(32 * MiB)

      expect(yield* ok("send", ...files.flatMap((file) => ["--attach", file]), "look")).toContain("You said: look")
      expect((yield* model.requests).findLast(({ side }) => !side)?.images).toBe(8)
      yield* ok("unload", "work")
      expect(yield* ok("send", "recall")).toContain("look")
      expect(statSync(`${home.storeFile}-wal`).size).toBeLessThan(8 * MiB)
    }),
  )

  it.live("past the limit is refused by the sender, which reads no further and starts no daemon", () =>
    Effect.gen(function* () {
      const { fails, launch, sandbox, home } = yield* Terminal.make()
      const huge = join(sandbox.cwd, "huge.png")
      writeFileSync(huge, "")
      truncateSync(huge, 5000 * MiB)
      const limit = "limit of 64 MiB"

      expect(yield* fails(2, ["send", "--attach", huge, "look"])).toContain(limit)
      expect(yield* fails(2, ["send", "--file", huge])).toContain(limit)
      const endless = launch(["sh", "-c", `yes | "$@" send`, "-", process.execPath, Terminal.TORPOR])
      expect(yield* endless.ended).toMatchObject({ code: 2, stderr: expect.stringContaining(limit) })
      const client = yield* Client.make({ home })
      expect((yield* Effect.flip(client.send({ thread: "any", content: "x".repeat(130 * MiB) }))).message).toContain(
        limit,
      )
    }),
  )
})

it.live("names and prompts that look like flags or paths stay text", () =>
  Effect.gen(function* () {
    const { ok, fails, json } = yield* Terminal.make()
    const name = "../../x $(touch y) 'z'"
    for (const text of ["--dangerously-skip-permissions", "../../etc/passwd", "$(touch y)"]) {
      expect(yield* ok("send", "-t", name, "--", text)).toBe(`You said: ${text}\n`)
    }
    expect(yield* fails(2, ["send", "--thread=--resume", "hi"])).toContain("no dash")
    expect(yield* fails(2, ["send", "--agent", "__proto__", "hi"])).toContain("There is no agent")
    expect(yield* fails(3, ["read", "%"])).toContain("There is no thread")
    expect(yield* json("ps")).toMatchObject([{ name, accepted: { permissionMode: "default" } }])
  }),
)

it.live("a client's worst requests are each answered, and harm no thread", () =>
  Effect.gen(function* () {
    const { ok, view, home, sandbox } = yield* withAgent(SMALL_AGENT)
    yield* ok("send", "--agent", "small", "hello")
    const { hostPid, pids } = yield* view("work")
    const where = `"agent":"small","cwd":"${sandbox.cwd}"`
    const requests = [
      ["turn/start", `{"thread":"work","content":[{"type":"text","text":"x","more":${DEEP}}]}`],
      ["turn/start", `{"thread":"work","content":"x","messageId":"\\ud800"}`],
      ["thread/start", `{"name":"\\ud800",${where}}`],
      ["thread/start", `{"name":"nul","agent":"small","cwd":"/\\u0000"}`],
      ["thread/get", `{"thread":"\\ud800\\u0000 work"}`],
      ["thread/get", `{"thread":"work\\u0000"}`],
      ["thread/get", `{"__proto__":{"thread":"work"}}`],
      ["thread/list", `{"limit":1e300}`],
      ["thread/read", `[]`],
      ["constructor", `null`],
    ] as const
    const { socket } = yield* dial(home)
    socket.end(requests.map(([method, params], index) => request(index + 1, method, params)).join(""))
    const answers: Array<any> = []
    const lines = createInterface({ input: socket }).on("line", (line) => answers.push(JSON.parse(line)))
    yield* Effect.promise(() => once(lines, "close"))

    expect(answers).toHaveLength(requests.length)
    expect(answers.filter(({ error }) => error === undefined || error.code === -32603)).toEqual([])
    expect(yield* view("work")).toMatchObject({ state: "idle", hostPid, pids })
    expect((yield* dial(home, 2)).greeting.error.message).toContain(`kill ${hostPid}`)
  }),
)

it.live("an agent is heard through garbage, frames too deep to store, and a flood on stderr", () =>
  Effect.gen(function* () {
    const noise = `
      const write = process.stdout.write.bind(process.stdout)
      process.stdout.write = (line) => {
        const { params } = JSON.parse(line)
        if (params?.update) {
          process.stderr.write("x".repeat(2e7))
          write(Buffer.from([0xff, 0xfe, 0, 10]))
          write('{"id":\\n[]\\nnull\\n{"method":"novel"}\\n{"method":"session/update","params":7}\\n')
          const deep = "[".repeat(5e4) + "]".repeat(5e4)
          write(line.replace('"update":{', '"update":{"more":' + deep + ",").replace("Heard", "Lost"))
        }
        for (const byte of Buffer.from(line)) write(Buffer.of(byte))
        return true
      }`
    const [node, agent] = SMALL_AGENT
    const { ok, json } = yield* withAgent([
      node,
      "--import",
      `data:text/javascript,${encodeURIComponent(noise)}`,
      agent,
    ])

    expect(yield* ok("send", "--agent", "small", "é漢😀")).toBe("Heard é漢😀\n")
    expect(yield* json("unload", "work")).toMatchObject({ complete: true })
  }),
)

it.live.runIf(process.platform === "linux")(
  "on Linux, a reader that stops reading holds up no turn, and the host keeps no answers for it",
  () =>
    Effect.gen(function* () {
      const { ok, start, view, until, home, sandbox } = yield* withAgent(SMALL_AGENT)
      const sending = start(["send", "--agent", "small", "flood"])
      sending.child.stdout.pause()
      yield* eventually(
        Effect.orElseSucceed(
          Effect.try(() => readFileSync(join(sandbox.home, "flooded"), "utf8")),
          () => "",
        ),
        (count) => count === "20000",
      )
      const { hostPid } = yield* until("work", ({ state }) => state === "idle")
      const peak = () => Proc.status(hostPid!, "VmHWM") * 1024
      const before = peak()

      const { socket } = yield* dial(home)
      socket.pause().write(request(1, "thread/read", `{"thread":"work"}`).repeat(400))
      expect(yield* ok("send", "hello")).toBe("Heard hello\n")
      yield* view("work")
      expect(peak() - before).toBeLessThan(100 * MiB)

      sending.child.stdout.resume()
      expect((yield* sending.ended).stdout.length).toBeGreaterThan(20_000_000)
    }),
)
