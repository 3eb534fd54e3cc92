/** What an editor is shown when it loads a thread, and whether that takes an agent. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import schema from "@agentclientprotocol/sdk/schema/v2/schema.unstable.json" with { type: "json" }
import { describe, expect, it } from "@effect/vitest"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import { type Client, prompt } from "../../cli/test/proxyClient.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import { tool } from "./acp-fixture.ts"
import { begin, deskOf, names, reopen, wrapped } from "./proxy-agents.ts"
import { AIR, askInV2, drawn, fromStore, RESUME, twoTurns, V2 } from "./proxy-history-fixture.ts"

const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(schema, "acp")

describe.each(names)("%s behind the proxy", (agent) => {
  it.live("opens its sessions with and without Torpor, from the store unless they went on elsewhere", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { plain, proxy, cwd, view } = desk
      const before = plain()
      const id = yield* begin(before, cwd)
      yield* before.quit

      const importing = proxy()
      expect(yield* reopen(importing, cwd, id)).toBe("You said: first")
      yield* importing.ask(id, "second")
      yield* importing.quit

      const reading = proxy()
      expect(yield* reopen(reading, cwd, id)).toBe("You said: firstYou said: second")
      expect(reading.updates("user_message_chunk").map(({ content }) => content.text)).toEqual(["first", "second"])
      expect(yield* view(id)).toMatchObject({ state: "unloaded", generation: 1 })
      expect(yield* desk.ok("read", id)).toMatch(/^> first\nYou said: first\n/)
      yield* reading.quit

      const elsewhere = plain()
      yield* reopen(elsewhere, cwd, id)
      yield* elsewhere.ask(id, "third")
      yield* elsewhere.quit

      const after = proxy()
      expect(yield* reopen(after, cwd, id)).toBe("You said: firstYou said: secondYou said: third")
      expect(yield* after.ask(id, "recall")).toBe(`Earlier you said: ["first","second","third"]`)
      yield* after.quit

      expect(yield* reopen(proxy(), cwd, id)).toBe(after.said())
    }),
  )

  it.live("shows the break of a fresh start, and loads a session that has no history yet", () =>
    Effect.gen(function* () {
      const { proxy, cwd, ok } = yield* deskOf(agent)
      const before = proxy()
      const id = yield* begin(before, cwd)
      yield* before.quit
      yield* ok("recover", id, "--fresh")

      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toMatch(/^You said: first\s+Torpor: A new native session/)
      expect(yield* editor.ask(id, "recall")).toBe("Earlier you said: []")
    }),
  )

  it.live("opens from the store, and goes on, in a new window after the proxy was killed", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json, until, noAgentRuns } = yield* deskOf(agent)
      const killed = proxy()
      const id = yield* begin(killed, cwd)
      yield* until(id, ({ state }) => state === "idle")
      killed.child.kill("SIGKILL")
      yield* noAgentRuns

      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toBe("You said: first")
      expect(yield* json("ps")).toMatchObject([{ state: "unloaded", generation: 1 }])
      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first"]`)
      expect(yield* json("receipts", id)).toMatchObject([{ reason: "crash", complete: true }])
    }),
  )

  it.live("opens a cancelled turn from the store, with the options that the load names", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { choices, shownAs } = wrapped[agent]
      const editor = desk.proxy()
      const sessionId = yield* begin(editor, desk.cwd)
      const turn = editor.begin("session/prompt", prompt(sessionId, "wait: 600000"))
      yield* desk.model.asked("wait: 600000")
      editor.send({ method: "session/cancel", params: { sessionId } })
      yield* Effect.all([turn, desk.unload(sessionId), editor.quit])

      const configOptions = Object.entries(choices).map(([configId, value]) => ({ configId, value }))
      const next = yield* fromStore(desk, sessionId, { configOptions })

      expect(next.updates("user_message_chunk")[1].content.text).toBe("wait: 600000")
      yield* next.ask(sessionId, "after")
      expect(yield* desk.model.asked("after")).toMatchObject(shownAs)
    }),
  )

  it.live("opens from the store after a long reply, and after the editor left in a turn", () =>
    Effect.gen(function* () {
      const long = "word ".repeat(20_000)
      const script: MockModel.Script = (_) => (_.prompt === "long" ? { text: long } : MockModel.steered(_))
      const desk = yield* deskOf(agent, { script })
      const editor = desk.proxy()
      const id = yield* begin(editor, desk.cwd)
      yield* Effect.all([editor.ask(id, "long"), editor.quit])

      const next = yield* fromStore(desk, id)
      expect(next.said()).toBe(editor.said())
      next.send({ id: "cut off", method: "session/prompt", params: prompt(id, "wait: 600000") })
      yield* Effect.all([desk.model.asked("wait: 600000"), next.quit])

      expect((yield* fromStore(desk, id)).updates("user_message_chunk")[2].content.text).toBe("wait: 600000")
    }),
  )

  it.live("names the commands after a resume from the store", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, agentPids, noAgentRuns } = yield* deskOf(agent)
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      const commands = (from = 0) => Effect.sync(() => editor.updates("available_commands_update", from).at(-1))
      yield* Effect.all([eventually(commands(), Boolean), unload(sessionId), noAgentRuns])
      const [before, from] = [yield* commands(), editor.frames.length]

      yield* editor.request("session/resume", { sessionId, cwd })

      expect(yield* eventually(commands(from), Boolean)).toEqual(before)
      expect([editor.said(from), yield* agentPids]).toEqual(["", []])
    }),
  )

  it.live("opens from the store a thread that was only looked at elsewhere", () =>
    Effect.gen(function* () {
      const { plain, proxy, cwd, view } = yield* deskOf(agent)
      const before = proxy()
      const id = yield* begin(before, cwd)
      yield* before.quit
      const elsewhere = plain()
      yield* Effect.andThen(reopen(elsewhere, cwd, id), elsewhere.quit)

      expect(yield* reopen(proxy(), cwd, id)).toBe("You said: first")
      expect(yield* view(id)).toMatchObject({ state: "unloaded", generation: 1 })
    }),
  )
})

describe.each(["claude-acp", "codex-acp"] as const)("%s behind the proxy", (agent) => {
  const fast = agent === "claude-acp" ? "fast" : "fast-mode"
  const delegation =
    agent === "claude-acp"
      ? tool("Agent", { description: "Errand", prompt: "errand", subagent_type: "general-purpose" })
      : tool("multi_agent_v1.spawn_agent", { message: "errand" })

  it.live("never shows a deleted conversation again", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json } = yield* deskOf(agent)
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      const load = (editor: Client) => editor.call("session/load", { sessionId, cwd, mcpServers: [] })

      yield* editor.request("session/delete", { sessionId })
      expect(yield* load(editor)).toHaveProperty("error")
      yield* editor.quit

      expect(yield* json("ps")).toEqual([])
      const next = proxy()
      yield* next.initialize()
      expect(yield* load(next)).toHaveProperty("error")
    }),
  )

  it.live("keeps another option that a load changes, and ends a call that was cut off", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { cwd } = desk
      const before = desk.proxy()
      const sessionId = yield* begin(before, cwd)
      before.send({ id: "cut off", method: "session/prompt", params: prompt(sessionId, "run: touch up; sleep 2") })
      yield* Effect.all([
        eventually(
          Effect.sync(() => existsSync(join(cwd, "up"))),
          Boolean,
        ),
        before.quit,
      ])
      const reading = yield* fromStore(desk, sessionId)
      expect(reading.updates("tool_call_update").at(-1)!.status).toMatch(/failed|completed/)

      const configOptions = [{ configId: fast, value: "on" }]
      yield* Effect.all([reading.request("session/resume", { sessionId, cwd, configOptions }), reading.quit])

      const { result } = (yield* fromStore(desk, sessionId, { configOptions })).frames.find(({ id }) => id === 2)!
      expect(result.configOptions).toContainEqual(expect.objectContaining({ id: fast, currentValue: "on" }))
    }),
  )

  it.live("shows a subagent's transcript from the store, and not again at a wake", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const hello = { clientCapabilities: { subagents: {} } }
      const editor = desk.proxy()
      yield* editor.initialize(hello)
      const id = yield* editor.open(desk.cwd)
      yield* Effect.all([editor.ask(id, delegation), desk.unload(id), editor.quit])
      const errand = (editor: Client) =>
        Object.entries(drawn(editor)).flatMap(([session, items]) => (session === id ? [] : Object.values(items)))
      expect(errand(editor)).toContain("You said: errand")

      const next = yield* fromStore(desk, id, {}, hello)
      expect(errand(next)).toEqual(errand(editor))

      yield* next.request("_session/steering", prompt(id, "steered"))
      yield* eventually(Effect.sync(next.said), (said) => said.includes("steered"))
      yield* Effect.all([desk.unload(id), next.quit])
      expect(errand(next)).toEqual(errand(editor))

      const last = desk.proxy()
      yield* reopen(last, desk.cwd, id, hello)
      expect(errand(last)).toContain("You said: errand")
      expect(last.updates("user_message_chunk").at(-1)!.content.text).toBe("steered")
    }),
  )

  it.live("keeps an option of version 1 for an editor of version 2", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { cwd } = desk
      const before = desk.proxy()
      const sessionId = yield* begin(before, cwd)
      const configId = fast
      yield* Effect.all([
        before.request("session/set_config_option", { sessionId, configId, value: "on" }),
        before.quit,
      ])
      const editor = desk.proxy()
      yield* editor.initialize(V2)
      const { configOptions } = yield* editor.request(RESUME[0], { sessionId, cwd, ...RESUME[1] })
      expect(configOptions).toContainEqual(expect.objectContaining({ configId, currentValue: true }))
    }),
  )

  it.live("resumes from the store in version 2", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { cwd } = desk
      const editor = desk.proxy()
      yield* editor.initialize(V2)
      const sessionId = yield* editor.open(cwd)
      for (const text of ["think: hard", "run: echo hi", delegation]) yield* askInV2(editor, sessionId, text)
      yield* Effect.all([desk.unload(sessionId), editor.quit])

      const next = yield* fromStore(desk, sessionId, {}, V2)

      expect(drawn(next)).toEqual(drawn(editor))
      const updates = next.frames.filter(({ method }) => method === "session/update").map(({ params }) => params)
      expect(updates.filter((params) => !ajv.validate("acp#/$defs/UpdateSessionNotification", params))).toEqual([])
      const completed = updates.filter(({ update }) => update.sessionUpdate === "replay_complete")
      expect(completed.map((_) => _.sessionId)).toEqual(Object.keys(drawn(next)).toReversed())
      expect(next.frames[next.frames.findIndex(({ id }) => id === 2) - 1].params.update).toMatchObject({
        state: "idle",
      })

      // An editor that holds the history already ends up with the same.
      yield* next.request(RESUME[0], { sessionId, cwd, ...RESUME[1] })
      expect(drawn(next)).toEqual(drawn(editor))
      expect(next.updates("available_commands_update")).not.toEqual([])
    }),
  )

  it.live("opens from the store a thread that was archived, brought back and renamed", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, json, view } = yield* deskOf(agent)
      const editor = proxy()
      const sessionId = yield* twoTurns(editor, cwd)

      yield* editor.request("_session/archive", { sessionId })
      yield* unload(sessionId)
      expect(yield* json("receipts", sessionId)).toMatchObject([{ reason: "manual", complete: true }])
      yield* editor.request("_session/unarchive", { sessionId })
      yield* editor.request("_session/rename", { sessionId, title: "Renamed" })
      yield* editor.quit

      const next = proxy()
      expect(yield* reopen(next, cwd, sessionId, AIR)).toBe("You said: firstYou said: second")
      expect(next.updates("session_info_update").filter(({ title }) => title && title !== "Renamed")).toEqual([])
      expect(yield* view(sessionId)).toMatchObject({ state: "unloaded", generation: 1 })
      expect(yield* next.ask(sessionId, "recall")).toBe(`Earlier you said: ["first","second"]`)
    }),
  )
})

// Codex refuses a second writer.
describe.each(["claude-acp", "qwen-code"] as const)("%s behind the proxy", (agent) => {
  it.live.each([[[]], [["second"]]])("shows what was said elsewhere while it was loaded, before %j", (later) =>
    Effect.gen(function* () {
      const { plain, proxy, cwd, until } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* until(id, ({ state }) => state === "idle")
      const elsewhere = plain()
      yield* reopen(elsewhere, cwd, id)
      yield* Effect.andThen(elsewhere.ask(id, "outside"), elsewhere.quit)
      for (const text of later.flat()) yield* editor.ask(id, text)
      yield* editor.quit

      expect(yield* reopen(proxy(), cwd, id)).toBe(yield* reopen(plain(), cwd, id))
    }),
  )
})
