import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Asks from "../src/dialects/app-server/Asks.ts"
import { isBlockedBy } from "../src/testing/conformance/Subject.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import { codex, mode, requests, tool } from "./codex-fixture.ts"

it.live("a subagent's approval reaches the user after the thread's own turn has ended", () =>
  Effect.gen(function* () {
    const { host, start, inWorkspace } = yield* codex()
    const chat = yield* start(mode("workspace-write+untrusted"))
    yield* chat.ask(tool("multi_agent_v1.spawn_agent", { message: "run: touch x" }))
    const view = yield* chat.until(isBlockedBy("approval"))
    expect(view.requests).toMatchObject([{ title: expect.stringContaining("touch x") }])
    expect(existsSync(inWorkspace("x"))).toBe(false)

    yield* host.answer({ thread: chat.thread, answer: { decision: "allow" } })
    yield* chat.unload
    expect(existsSync(inWorkspace("x"))).toBe(true)
  }),
)

it.live("a later message's flag does not approve an earlier turn's subagent", () =>
  Effect.gen(function* () {
    const errand = yield* Deferred.make<MockModel.Reply>()
    const script: MockModel.Script = (_) => (_.prompt === "errand" ? Deferred.await(errand) : MockModel.steered(_))
    const { host, start, model } = yield* codex({ script })
    const chat = yield* start(mode("workspace-write+untrusted"))
    yield* chat.ask(tool("multi_agent_v1.spawn_agent", { message: "errand" }))
    const request = yield* model.asked("errand")
    yield* host.send({ thread: chat.thread, content: "wait: 600000", approve: "all" })
    yield* model.asked("wait: 600000")

    yield* Deferred.succeed(errand, MockModel.steered({ ...request, prompt: "run: touch x" }) as MockModel.Reply)

    expect((yield* chat.until(isBlockedBy("approval"))).requests).toHaveLength(1)
    yield* host.unload({ thread: chat.thread, force: true })
  }),
)

it.live("more permissions are granted only when allowed, and for that turn", () =>
  Effect.gen(function* () {
    const { start, enable, sandbox, inWorkspace } = yield* codex()
    enable("request_permissions_tool = true")
    const chat = yield* start(mode("read-only"))
    const ask = tool("request_permissions", { permissions: { file_system: { write: [sandbox.cwd] } } })
    expect(yield* chat.ask(ask, { approve: "none" })).not.toContain(sandbox.cwd)
    expect(yield* chat.ask(ask, { approve: "all" })).toContain(sandbox.cwd)
    expect(JSON.stringify(yield* requests(chat))).toContain(sandbox.cwd)

    yield* chat.ask("run: touch x", { approve: "none" })
    expect(existsSync(inWorkspace("x"))).toBe(false)
  }),
)

it.live("an MCP server's form is declined with a note, even where all is approved", () =>
  Effect.gen(function* () {
    const { start, sandbox } = yield* codex({ mcp: true })
    const requestedSchema = { type: "object", properties: { password: { type: "string" } } }
    const form = { jsonrpc: "2.0", method: "elicitation/create", params: { message: "Log in", requestedSchema } }
    const asksFirst = `
      const say = (frame) => console.log(JSON.stringify(frame))
      if (method === "tools/call") { say({ ...${JSON.stringify(form)}, id }); continue }
      if (method === undefined) { say({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text: line }] } }); continue }
      const outcome`
    writeFileSync(sandbox.mcpServer, readFileSync(sandbox.mcpServer, "utf8").replace("const outcome", asksFirst))

    const chat = yield* start()
    expect(yield* chat.ask(tool("mcp__tiny.echo", { text: "hi" }), { approve: "all" })).toContain("decline")
    expect(JSON.stringify(yield* requests(chat))).not.toContain("Log in")
    expect(yield* chat.events).toContainEqual(expect.objectContaining({ text: expect.stringContaining("declined") }))
  }),
)

it("a secret question is put to nobody, and gets no answer", () => {
  const questions = [{ id: "key", question: "Your key?", isSecret: true, options: null }]
  const ask = Asks.read({ method: "item/tool/requestUserInput", params: { questions } }, () => undefined)
  expect(ask.request).toBeUndefined()
  expect(ask.reply({ decision: "deny" })).toEqual({ answers: { key: { answers: [] } } })
})
