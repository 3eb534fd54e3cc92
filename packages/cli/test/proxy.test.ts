import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import { prompt } from "./proxyClient.ts"
import { EAGER } from "./proxyDesk.ts"
import { small } from "./smallAgent.ts"

const silently = () => undefined

describe("the editor proxy", () => {
  it.live("passes lines on as they came, and answers a line that is no JSON", () =>
    Effect.gen(function* () {
      const { opened, heard } = yield* small()
      const { editor, id } = yield* opened()
      const line = `{ "id":"x", "jsonrpc":"2.0", "method":"_echo", "params":{"sessionId":"${id}","_meta":{"n":1.0}} }`

      editor.child.stdin.write(`nonsense\n${line}\n`)
      yield* eventually(Effect.succeed(editor.frames), (frames) => frames.at(-1)?.id === "x")

      expect(heard()).toContain(line)
      expect(editor.frames.slice(-2)).toMatchObject([{ error: { code: -32700 } }, { result: { _meta: { n: 1 } } }])
    }),
  )

  it.live("keeps the order of what is sent to a thread while it wakes", () =>
    Effect.gen(function* () {
      const { opened, unload, methods } = yield* small()
      const { editor, id } = yield* opened()
      yield* unload(id)

      const turn = editor.begin("session/prompt", prompt(id, "wait"))
      editor.send({ method: "_note", params: { sessionId: id } })
      editor.send({ method: "session/cancel", params: { sessionId: id } })

      expect((yield* turn).result).toEqual({ stopReason: "cancelled" })
      expect(methods().slice(-5)).toEqual(["initialize", "session/load", "session/prompt", "_note", "session/cancel"])
      expect(editor.said()).toBe("Heard first")
    }),
  )

  it.live("wakes nothing for a status, a cancel, a notification, a setting or a list", () =>
    Effect.gen(function* () {
      const { opened, unload, agentPids, view, methods } = yield* small()
      const { editor, id } = yield* opened()
      yield* unload(id)

      editor.send({ method: "session/cancel", params: { sessionId: id } })
      editor.send({ method: "_keepalive", params: { sessionId: id } })
      expect(yield* editor.request("session/status", { sessionId: id })).toEqual({ status: "open" })
      yield* editor.request("session/set_mode", { sessionId: id, modeId: "careful" })
      expect(yield* agentPids).toEqual([])
      expect(yield* editor.request("session/list")).toEqual({ sessions: [] })
      expect((yield* view(id)).state).toBe("unloaded")

      expect(yield* editor.ask(id, "settings")).toContain(`"mode":"careful"`)
      expect(methods()).toContain("_keepalive")
    }),
  )

  it.live("tells each new process of the login, the MCP servers and every option, and stores no secret", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, heard, storedText } = yield* small(["--login"])
      const editor = proxy()
      yield* editor.initialize()
      expect((yield* editor.call("session/new", { cwd, mcpServers: [] })).error.code).toBe(-32000)
      yield* editor.request("authenticate", { methodId: "key", _meta: { key: "hunter2-login" } })
      const mcpServers = [{ name: "db", command: "db", args: [], env: [{ name: "TOKEN", value: "hunter2-mcp" }] }]
      const id = yield* editor.open(cwd, { mcpServers })
      yield* editor.ask(id, "first")
      yield* editor.request("session/set_config_option", {
        sessionId: id,
        configId: "fast",
        type: "boolean",
        value: true,
      })
      yield* unload(id)
      const before = heard().length

      expect(yield* editor.ask(id, "settings")).toContain(`"fast":true`)

      expect(heard().slice(before).join()).toMatch(/initialize.*hunter2-login.*session\/load.*hunter2-mcp/)
      yield* editor.quit
      expect(storedText()).toContain("Heard first")
      expect(storedText()).not.toContain("hunter2")
    }),
  )

  it.live("takes a new login once a new process has refused the old one", () =>
    Effect.gen(function* () {
      const { opened, unload, inHome } = yield* small()
      const { editor, id } = yield* opened()
      yield* editor.request("authenticate", { methodId: "old" })
      yield* unload(id)
      writeFileSync(inHome("expired-old"), "")
      expect((yield* editor.call("session/prompt", prompt(id, "refused"))).error.message).toContain("Expired")

      yield* editor.request("authenticate", { methodId: "new" })

      expect(yield* editor.ask(id, "second")).toBe("Heard second")
    }),
  )

  it.live("keeps the editor's id for a thread that was unloaded before its first prompt", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, view } = yield* small()
      const editor = proxy()
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* unload(id)

      expect(yield* editor.ask(id, "approval")).toBe("allow_once")

      expect((yield* view(id)).nativeSessionId).not.toBe(id)
      expect(new Set(editor.frames.flatMap(({ params }) => params?.sessionId ?? []))).toEqual(new Set([id]))
      expect(yield* editor.request("session/list")).toEqual({ sessions: [{ sessionId: id }] })
    }),
  )

  it.live("takes no prompt while a load has left the session in a wider mode", () =>
    Effect.gen(function* () {
      const { opened, cwd, unload, inHome, heard } = yield* small()
      const { editor, id } = yield* opened()
      yield* editor.request("session/set_mode", { sessionId: id, modeId: "careful" })
      writeFileSync(inHome("stubborn"), "")
      yield* editor.call("session/load", { sessionId: id, cwd, mcpServers: [] })

      const { error } = yield* editor.call("session/prompt", prompt(id, "refused"))

      expect(error.message).toContain("`torpor unload` mends that")
      expect(heard().join()).not.toContain("refused")
      rmSync(inHome("stubborn"))
      yield* unload(id)
      expect(yield* editor.ask(id, "settings")).toContain(`"mode":"careful"`)
    }),
  )

  it.live("refuses a prompt with the way out when the history is gone, and does not run it later", () =>
    Effect.gen(function* () {
      const { opened, unload, inHome, ok, heard } = yield* small()
      const { editor, id } = yield* opened()
      yield* unload(id)
      rmSync(inHome(id))

      const { error } = yield* editor.call("session/prompt", prompt(id, "refused"))

      expect(error.message).toContain("`torpor recover work --fresh`")
      yield* ok("recover", "work", "--fresh")
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
      expect(heard().join()).not.toContain("refused")
    }),
  )

  it.live("refuses a thread that comes back in another mode, and leaves the shared process to the others", () =>
    Effect.gen(function* () {
      const { opened, cwd, unload, inHome, view, agentPids } = yield* small()
      const { editor, id } = yield* opened()
      const other = yield* editor.open(cwd)
      yield* editor.request("session/set_mode", { sessionId: id, modeId: "careful" })
      yield* unload(id)
      yield* editor.ask(other, "first")
      const before = yield* agentPids
      writeFileSync(inHome("stubborn"), "")

      const { error } = yield* editor.call("session/prompt", prompt(id, "refused"))

      expect(error.message).toContain(`permissionMode was "careful" and is now "bold"`)
      expect([(yield* view(id)).state, yield* agentPids]).toEqual(["unloaded", before])
      expect(yield* editor.request("session/list")).toEqual({ sessions: [{ sessionId: other }] })
    }),
  )

  it.live("unloads the threads of one process together, or not at all", () =>
    Effect.gen(function* () {
      const { opened, cwd, fails, unload, json, agentPids } = yield* small()
      const { editor, id } = yield* opened()
      const other = yield* editor.open(cwd)
      const turn = editor.begin("session/prompt", prompt(other, "wait"))

      yield* eventually(json("ps"), (threads) => threads.some(({ state }: any) => state === "busy"))
      expect(yield* fails(6, ["unload", id])).toContain("which shares its agent")
      editor.send({ method: "session/cancel", params: { sessionId: other } })
      yield* turn
      yield* unload(id)

      expect(yield* json("ps")).toMatchObject([{ state: "unloaded" }, { state: "unloaded" }])
      expect(yield* json("receipts", other)).toMatchObject([{ complete: true }])
      expect(yield* agentPids).toEqual([])
    }),
  )

  it.live("answers every prompt once while its threads keep being unloaded", () =>
    Effect.gen(function* () {
      const { opened, cwd, heard, json } = yield* small()
      const { editor, id } = yield* opened(EAGER)
      const ids = [id, yield* editor.open(cwd), yield* editor.open(cwd)]

      // The pauses sweep across the moment at which the group is closed.
      for (let round = 0; round < 24; round++) {
        yield* Effect.sleep(90 + round * 3)
        const asks = ids
          .slice(0, 1 + (round % 3))
          .map((id) => editor.request("session/prompt", prompt(id, `r${round}`)))
        yield* Effect.all([...asks, editor.request("session/list")], { concurrency: "unbounded" })
        expect(heard().filter((line) => line.includes(`"r${round}"`))).toHaveLength(asks.length)
      }

      const receipts = yield* eventually(json("receipts", id), ({ length }) => length > 0)
      expect(receipts.filter(({ complete }: any) => !complete)).toEqual([])
    }),
  )

  it.live("stays for an approval, for a terminal in the editor, and for a request that names no session", () =>
    Effect.gen(function* () {
      const { opened, until, fails, unload } = yield* small()
      const terminals = { "terminal/create": () => ({ terminalId: "t1" }), "terminal/release": () => ({}) }
      const { editor, id } = yield* opened(undefined, {
        ...terminals,
        "session/request_permission": silently,
        _release: silently,
      })
      const isHeldBy = Effect.fnUntraced(function* (text: string) {
        yield* until(id, ({ blockers }) => JSON.stringify(blockers).includes(text))
        expect(yield* fails(6, ["unload", id])).toContain(text)
      })
      const answer = (result: object) => editor.send({ id: editor.frames.at(-1)!.id, result })

      const turn = editor.begin("session/prompt", prompt(id, "approval"))
      yield* isHeldBy("Do it")
      answer({ outcome: { outcome: "selected", optionId: "reject_once" } })
      yield* turn

      yield* editor.ask(id, "terminal")
      yield* isHeldBy("a terminal in the editor")
      yield* editor.ask(id, "release")

      const held = editor.begin("_hold", {})
      yield* isHeldBy("_release")
      answer({})
      yield* held
      yield* unload(id)
    }),
  )

  it.live("survives the agent's death, and gives a late answer to no other question", () =>
    Effect.gen(function* () {
      const { opened, agentPids, until } = yield* small()
      const { editor, id } = yield* opened(undefined, { "session/request_permission": silently })
      const questions = Effect.sync(() => editor.frames.filter(({ method }) => method === "session/request_permission"))
      const select = (id: unknown, optionId: string) =>
        editor.send({ id, result: { outcome: { outcome: "selected", optionId } } })
      const lost = editor.begin("session/prompt", prompt(id, "approval"))
      yield* eventually(questions, ({ length }) => length === 1)
      yield* Effect.flatMap(agentPids, Effect.forEach(Witness.kill))
      expect((yield* lost).error.message).toContain("the agent exited with SIGKILL")
      yield* until(id, ({ state }) => state === "unloaded")

      const turn = editor.begin("session/prompt", prompt(id, "approval"))
      const [old, current] = yield* eventually(questions, ({ length }) => length === 2)
      select(old!.id, "allow_once")
      select(current!.id, "reject_once")

      yield* turn
      expect(editor.said()).toBe("Heard firstreject_once")
    }),
  )

  it.live("stops reading the agent while the editor does not read, and loses nothing", () =>
    Effect.gen(function* () {
      const { opened, inHome, until } = yield* small()
      const { editor, id } = yield* opened()
      editor.child.stdout.pause()

      const turn = editor.begin("session/prompt", prompt(id, "flood"))
      yield* until(id, ({ blockers }) => blockers.some(({ detail }) => detail.includes("yet to read")))
      yield* until(id, () => existsSync(inHome("flooded")))
      expect(Number(readFileSync(inHome("flooded"), "utf8"))).toBeLessThan(3000)
      editor.child.stdout.resume()
      yield* turn

      const counts = editor.updates("agent_message_chunk").map(({ content }) => parseInt(content.text))
      expect(counts.slice(1, -1)).toEqual(Array.from({ length: 20_000 }, (_, index) => index + 1))
    }),
  )

  it.live("passes a prompt with 32 MiB of images, and refuses one past the limit", () =>
    Effect.gen(function* () {
      const { opened } = yield* small()
      const { editor, id } = yield* opened()
      const withImage = (bytes: number) => {
        const image = { type: "image", mimeType: "image/png", data: Buffer.alloc(bytes).toString("base64") }
        return editor.call("session/prompt", { sessionId: id, prompt: [{ type: "text", text: "look" }, image] })
      }

      expect((yield* withImage(32 * 2 ** 20)).result).toEqual({ stopReason: "end_turn" })
      expect((yield* withImage(50 * 2 ** 20)).error.message).toContain("limit of 64 MiB")
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
    }),
  )

  it.live("sweeps up the unused sessions that a killed proxy left", () =>
    Effect.gen(function* () {
      const { opened, cwd, json, noAgentRuns } = yield* small()
      const killed = (yield* opened()).editor
      yield* killed.open(cwd)
      yield* eventually(json("ps"), ({ length }) => length === 2)
      yield* killed.request("session/list")
      killed.child.kill("SIGKILL")
      yield* noAgentRuns

      const { editor } = yield* opened()
      yield* eventually(json("ps"), (threads) => threads.filter(({ hostPid }: any) => hostPid === null).length === 2)
      yield* editor.quit

      expect((yield* json("ps")).map(({ name }: any) => name)).toEqual(["work-3", "work"])
    }),
  )

  it.live("lets a terminal pin an editor's thread, which also keeps it from other hosts", () =>
    Effect.gen(function* () {
      const { opened, ok, fails, json, agentPids } = yield* small()
      const { editor, id } = yield* opened()
      yield* ok("pin", id)
      expect(yield* fails(6, ["unload", id])).toContain("pinned")
      expect(yield* fails(6, ["send", "-t", id, "hello"])).toContain("pinned")

      expect((yield* editor.quit).code).toBe(0)

      expect(yield* agentPids).toEqual([])
      expect(yield* json("receipts", id)).toMatchObject([{ reason: "shutdown", complete: true }])
      expect(yield* ok("send", "-t", id, "hello")).toContain("Heard hello")
    }),
  )

  it.live("leaves no record of a session that was never prompted, or that the agent does not have", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json, unload } = yield* small()
      const editor = proxy()
      yield* editor.initialize()
      const { error } = yield* editor.call("session/load", { sessionId: "nobody", cwd, mcpServers: [] })
      expect(error).toEqual({ code: -32002, message: "Resource not found" })
      yield* unload(yield* editor.open(cwd))
      yield* editor.open(cwd)

      yield* editor.quit

      expect(yield* json("ps")).toEqual([])
    }),
  )

  it.live.each([
    ["the mode is off", ["--mode", "off"], "processes", 3],
    ["the agent gives no idle signal", EAGER, "agent", 1],
  ] as const)("only passes lines on when %s, and ends with the agent", ([, flags, idleEvidence, code]) =>
    Effect.gen(function* () {
      const { opened, json, methods } = yield* small([], idleEvidence)
      const { editor, id } = yield* opened(flags)

      expect(yield* json("ps")).toEqual([])
      editor.send({ id: "last", method: "session/prompt", params: prompt(id, "die") })

      expect((yield* editor.ended).code).toBe(code)
      expect(methods()).toEqual(["initialize", "session/new", "session/prompt", "session/prompt"])
    }),
  )

  it.live("passes the editor's end of input, or its signal, to an agent that it only passes through", () =>
    Effect.gen(function* () {
      const { proxy, opened, noAgentRuns } = yield* small([], "agent")
      const hasty = proxy()
      const answer = hasty.begin("initialize", { protocolVersion: 1 })
      expect((yield* hasty.quit).code).toBe(0)
      expect((yield* answer).result.agentInfo.name).toBe("small")

      const { editor } = yield* opened()
      editor.child.kill("SIGTERM")
      yield* editor.ended
      yield* noAgentRuns
    }),
  )

  it.live("names an agent that cannot start, or that does not speak ACP", () =>
    Effect.gen(function* () {
      const { fails } = yield* small()
      expect(yield* fails(2, ["acp", "--mode", "enforce", "--", "no-such-agent"])).toContain("no-such-agent")
      expect(yield* fails(2, ["acp", "--agent", "claude-code"])).toContain("claude-acp")
    }),
  )
})
