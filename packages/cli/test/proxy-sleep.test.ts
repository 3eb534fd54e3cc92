import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { randomBytes } from "node:crypto"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { connect, prompt } from "./proxyClient.ts"
import { asleep, EAGER, isAsleep } from "./proxyDesk.ts"
import { small } from "./smallAgent.ts"
import { TORPOR } from "./Terminal.ts"

describe("a proxy with nothing loaded", () => {
  it.live("sleeps under its own pid, and wakes with the login, the MCP servers and what it held", () =>
    Effect.gen(function* () {
      const { proxy, cwd, heard, json, storedText } = yield* small(["--login"])
      const editor = proxy(EAGER)
      yield* editor.initialize()
      yield* editor.request("authenticate", { methodId: "key", _meta: { key: "hunter2-login" } })
      const mcpServers = [{ name: "db", command: "db", args: [], env: [{ name: "TOKEN", value: "hunter2-mcp" }] }]
      const id = yield* editor.open(cwd, { mcpServers })
      yield* editor.ask(id, "first")
      yield* asleep(editor)
      editor.send({ method: "_note", params: { sessionId: id } })
      yield* editor.request("session/set_mode", { sessionId: id, modeId: "careful" })
      yield* asleep(editor)
      expect(yield* json("ps")).toMatchObject([{ state: "unloaded", hostPid: null }])
      expect(storedText()).not.toContain("hunter2")
      const before = heard().length

      expect(yield* editor.ask(id, "settings")).toContain(`"mode":"careful"`)

      expect(heard().slice(before).join()).toMatch(/initialize.*hunter2-login.*session\/load.*hunter2-mcp.*_note/)
      yield* asleep(editor)
      expect((yield* editor.quit).code).toBe(0)
    }),
  )

  it.live("gives a woken agent the environment that the first one had", () =>
    Effect.gen(function* () {
      const { opened } = yield* small([], "processes", { "odd.name": "kept" })
      const { editor, id } = yield* opened(EAGER)
      const environment = Effect.map(editor.ask(id, "environment"), (text) => ({
        ...JSON.parse(text),
        TORPOR_CONNECTION: "",
      }))
      const before = yield* environment
      yield* asleep(editor)

      expect(yield* environment).toEqual(before)
      expect(before["odd.name"]).toBe("kept")
    }),
  )

  it.live("keeps a session that has had no prompt", () =>
    Effect.gen(function* () {
      const { proxy, cwd } = yield* small()
      const editor = proxy(EAGER)
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* asleep(editor)

      expect(yield* editor.ask(id, "first")).toBe("Heard first")
    }),
  )

  it.live("opens a session again that has had no prompt", () =>
    Effect.gen(function* () {
      const { proxy, cwd } = yield* small()
      const editor = proxy(EAGER)
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* asleep(editor)

      yield* editor.request("session/load", { sessionId: id, cwd, mcpServers: [] })

      expect(yield* editor.ask(id, "first")).toBe("Heard first")
    }),
  )

  it.live("ends at a SIGTERM that comes while it falls asleep", () =>
    Effect.gen(function* () {
      const { launch, command, cwd, inHome } = yield* small()
      // Exit handlers run last before the sleep.
      const hook = inHome("hook.cjs")
      writeFileSync(hook, `process.once("exit", () => process.kill(process.pid, "SIGTERM"))`)
      const { child, ended } = launch([process.execPath, "-r", hook, TORPOR, "acp", ...EAGER, "--", ...command])
      const editor = connect(child)
      yield* editor.initialize()
      yield* editor.open(cwd)

      yield* ended

      expect(child.signalCode).toBe("SIGTERM")
    }),
  )

  it.live("goes on in a folder that was removed and made again, and names one that is gone", () =>
    Effect.gen(function* () {
      const { opened, cwd } = yield* small()
      const { editor, id } = yield* opened(EAGER)
      yield* asleep(editor)
      rmSync(cwd, { recursive: true })
      mkdirSync(cwd)
      expect(yield* editor.ask(id, "second")).toBe("Heard second")

      yield* asleep(editor)
      rmSync(cwd, { recursive: true })
      editor.send({ id: "last", method: "session/prompt", params: prompt(id, "third") })

      expect(yield* editor.ended).toMatchObject({ code: 1, stderr: expect.stringContaining(`${cwd} was removed`) })
    }),
  )

  it.live("keeps its agent when the config has been broken, or names that agent otherwise", () =>
    Effect.gen(function* () {
      const { launch, opened, cwd, command, writeConfig } = yield* small()
      const byCommand = yield* opened(EAGER)
      const { child } = launch([process.execPath, TORPOR, "acp", ...EAGER, "--agent", "small"])
      const byName = connect(child)
      yield* byName.initialize()
      const id = yield* byName.open(cwd)
      yield* Effect.all([asleep(byCommand.editor), asleep({ child })])

      writeConfig("{ broken")
      expect(yield* byName.ask(id, "first")).toBe("Heard first")
      writeConfig({ agents: { renamed: { command } } })
      expect(yield* byCommand.editor.ask(byCommand.id, "second")).toBe("Heard second")

      yield* asleep(byCommand.editor)
    }),
  )

  it.live("handles each request once, at whatever moment of falling asleep it comes", () =>
    Effect.gen(function* () {
      const { opened } = yield* small()
      const { editor, id } = yield* opened(EAGER)
      yield* asleep(editor)
      const from = editor.frames.length
      const rounds = Number(process.env.TORPOR_RACE_ROUNDS ?? 12)

      // It falls asleep 100 to 200 ms after a request, and the pauses sweep across that.
      for (let round = 0; round < rounds; round++) {
        expect(yield* editor.request("session/status", { sessionId: id })).toEqual({ status: "open" })
        yield* Effect.sleep(90 + (round * 140) / rounds)
      }

      expect(editor.frames.slice(from)).toHaveLength(rounds)
    }),
  )

  it.live("takes a line that begins before it would sleep, a blank line, and a long first line", () =>
    Effect.gen(function* () {
      const { opened, noAgentRuns } = yield* small()
      const { editor, id } = yield* opened(EAGER)
      const line = JSON.stringify({ jsonrpc: "2.0", id: "split", method: "session/status", params: { sessionId: id } })
      editor.child.stdin.write(line.slice(0, 20))
      yield* noAgentRuns
      yield* Effect.sleep(500)
      editor.child.stdin.write(`${line.slice(20)}\n`)
      yield* eventually(Effect.succeed(editor.frames), (frames) => frames.at(-1)?.id === "split")
      yield* asleep(editor)

      editor.child.stdin.write("\n")
      const image = { type: "image", mimeType: "image/png", data: Buffer.alloc(2 ** 22).toString("base64") }
      const { result } = yield* editor.call("session/prompt", {
        sessionId: id,
        prompt: [{ type: "text", text: "é" }, image],
      })

      expect(result).toEqual({ stopReason: "end_turn" })
      expect(editor.frames.filter(({ error }) => error)).toEqual([])
    }),
  )

  it.live("goes on when the mode has been turned off meanwhile", () =>
    Effect.gen(function* () {
      const { opened, ok } = yield* small()
      yield* ok("config", "set", "mode", "enforce")
      const { editor, id } = yield* opened(["--idle-timeout", "100ms"])
      yield* asleep(editor)
      yield* ok("config", "set", "mode", "off")

      expect(yield* editor.ask(id, "second")).toBe("Heard second")
    }),
  )

  it.live("stays awake, and works, when it has too much to remember", () =>
    Effect.gen(function* () {
      const { proxy, cwd, noAgentRuns } = yield* small()
      const editor = proxy(EAGER)
      yield* editor.initialize()
      const id = yield* editor.open(cwd, { _meta: { large: randomBytes(2 ** 20).toString("base64") } })
      yield* editor.ask(id, "first")
      yield* noAgentRuns
      yield* Effect.sleep(500)

      expect(isAsleep(editor)).toBe(false)
      expect(yield* editor.ask(id, "second")).toBe("Heard second")
    }),
  )

  it.live.each([
    ["removed", (script: string) => rmSync(script), "was removed while this agent slept"],
    [
      "replaced by a version that remembers other things",
      (script: string) =>
        writeFileSync(script, readFileSync(script, "utf8").replace("\n", '\nprocess.env.TORPOR_SLEEP_STATE_0 = "";')),
      "replaced by another version while this agent slept",
    ],
  ] as const)("says what happened when Torpor has been %s", ([, upgrade, complaint]) =>
    Effect.gen(function* () {
      const { launch, command, cwd } = yield* small()
      const installed = `${dirname(TORPOR)}-copy`
      const script = join(installed, "torpor.js")
      cpSync(dirname(TORPOR), installed, { recursive: true })
      yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(installed, { recursive: true })))
      const { child, ended } = launch([process.execPath, script, "acp", ...EAGER, "--", ...command])
      const editor = connect(child)
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* asleep({ child })

      upgrade(script)
      editor.send({ id: "last", method: "session/prompt", params: prompt(id, "first") })

      expect(yield* ended).toMatchObject({ code: 1, stderr: expect.stringContaining(complaint) })
    }),
  )
})
