import { existsSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Answer, Event } from "@torpor/core/model/Event"
import * as Witness from "../src/testing/Witness.ts"
import { begin, notes, refusal, tool } from "./claude-code.ts"

type Live = Effect.Success<ReturnType<typeof begin>>

const updates = (events: ReadonlyArray<Event>) =>
  events.flatMap((event) => (event.type === "update" ? event.update : []))
const requests = (events: ReadonlyArray<Event>) =>
  events.flatMap((event) => (event.type === "request" ? event.request : []))

/** Runs a turn in which the agent asks for one answer. */
const answering = Effect.fnUntraced(function* ({ ask, until, host, thread }: Live, message: string, answer: Answer) {
  const reply = yield* Effect.forkChild(ask(message))
  yield* until(({ blockers }) => blockers.some(({ kind }) => kind === "approval" || kind === "question"))
  yield* host.answer({ thread, answer })
  return yield* Fiber.join(reply)
})

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

/** An MCP server whose one tool has the user fill in a form, and returns the answer. */
const asksForm = `import { createInterface } from "node:readline"
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }))
const properties = { drink: { type: "string", enum: ["tea", "coffee"] }, cups: { type: "integer" }, milk: { type: "boolean" } }
const form = { message: "Your order?", requestedSchema: { type: "object", properties } }
let call
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, result } = JSON.parse(line)
  if (method === "initialize") send({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "tiny", version: "1" } } })
  else if (method === "tools/list") send({ id, result: { tools: [{ name: "order", inputSchema: { type: "object" } }] } })
  else if (method === "tools/call") (call = id), send({ id: "form", method: "elicitation/create", params: form })
  else if (id === "form") send({ id: call, result: { content: [{ type: "text", text: JSON.stringify(result) }] } })
  else if (id !== undefined) send({ id, error: { code: -32601, message: "Method not found" } })
}`

describe("a turn of Claude Code", { timeout: 90_000 }, () => {
  it.live("streams thinking, text and tool calls, each once", () =>
    Effect.gen(function* () {
      const { ask, events } = yield* begin()
      yield* ask("think: hmm")
      yield* ask("run: echo hi")

      const text = (text: string) => ({ content: { type: "text", text } })
      expect(updates(yield* events)).toMatchObject([
        { sessionUpdate: "agent_thought_chunk", ...text("hmm") },
        { sessionUpdate: "agent_message_chunk", ...text("Thought about it.") },
        { sessionUpdate: "tool_call", title: "Bash: echo hi", kind: "execute", rawInput: { command: "echo hi" } },
        { sessionUpdate: "tool_call_update", status: "completed", content: [text("hi")] },
        { sessionUpdate: "agent_message_chunk", ...text("Done: hi") },
      ])
    }),
  )

  it.live("passes an image, and refuses audio before the agent sees it", () =>
    Effect.gen(function* () {
      const { ask, model } = yield* begin()
      expect((yield* refusal(ask([{ type: "audio", mimeType: "audio/wav", data: "" }])))._tag).toBe("Invalid")

      yield* ask([
        { type: "image", mimeType: "image/png", data: PIXEL },
        { type: "text", text: "look" },
      ])
      expect((yield* model.asked("look")).images).toBe(1)
    }),
  )

  it.live("fails with the model's error, and still unloads and resumes", () =>
    Effect.gen(function* () {
      const { ask, unload } = yield* begin({ settings: { model: "sonnet" } })
      expect(yield* refusal(ask("error: 402"))).toMatchObject({
        _tag: "TurnFailed",
        detail: expect.stringContaining("402"),
      })
      yield* unload
      expect(yield* ask("hello")).toContain("hello")
    }),
  )

  it.live("shows that a slash command is not available, and still unloads", () =>
    Effect.gen(function* () {
      const { ask, unload } = yield* begin()
      expect(yield* ask("/plan")).toContain("isn't available")
      yield* unload
      expect(yield* ask("hello")).toBe("You said: hello")
    }),
  )

  it.live("relays a question and its answer", () =>
    Effect.gen(function* () {
      const live = yield* begin()
      const options = ["tea", "coffee"].map((label) => ({ label, description: label }))
      const questions = [{ question: "Which?", header: "Drink", multiSelect: false, options }]
      const reply = yield* answering(live, tool("AskUserQuestion", { questions }), {
        decision: "allow",
        answers: ["coffee"],
      })

      expect(requests(yield* live.events)).toMatchObject([
        { kind: "question", questions: [{ text: "Which?", options: ["tea", "coffee"] }] },
      ])
      expect(reply).toContain('"Which?"="coffee"')
    }),
  )

  it.live("relays an MCP server's form as questions, and gives each answer its type", () =>
    Effect.gen(function* () {
      const live = yield* begin({ mcp: true, settings: { permissionMode: "default" } })
      writeFileSync(live.sandbox.mcpServer, asksForm)
      const settings = { permissions: { allow: ["mcp__tiny"] } }
      writeFileSync(join(live.sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
      const reply = yield* answering(live, tool("mcp__tiny__order"), { decision: "allow", answers: ["tea", "2", "no"] })

      expect(requests(yield* live.events)).toMatchObject([
        {
          kind: "question",
          title: "tiny: Your order?",
          questions: [{ options: ["tea", "coffee"] }, { text: "cups" }, {}],
        },
      ])
      expect(reply).toContain('{"action":"accept","content":{"drink":"tea","cups":2,"milk":false}}')
    }),
  )

  it.live("says why a hook stopped the message", () =>
    Effect.gen(function* () {
      const { ask, events, sandbox, unload } = yield* begin()
      const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: "echo Not today >&2; exit 2" }] }] }
      writeFileSync(join(sandbox.home, ".claude/settings.json"), JSON.stringify({ hooks }))
      yield* ask("hello")

      expect(notes(yield* events)).toEqual([expect.stringContaining("Not today")])
      yield* unload
    }),
  )

  it.live("keeps 'always allow' across a wake, for that command and that thread alone", () =>
    Effect.gen(function* () {
      const live = yield* begin()
      const commands = ["run: touch allowed", String.raw`run: node -e 'console.log((1), "\\")'`]
      for (const command of commands) yield* answering(live, command, { decision: "always" })
      yield* live.unload

      for (const command of commands) expect(yield* live.ask(command, { approve: "none" })).not.toContain("declined")
      expect(yield* live.ask("run: touch other", { approve: "none" })).toContain("declined")
      expect(yield* (yield* live.start()).ask(commands[0]!, { approve: "none" })).toContain("declined")
      expect(existsSync(join(live.sandbox.cwd, ".claude/settings.local.json"))).toBe(false)
    }),
  )

  it.live("shows what 'always' would allow before it is answered", () =>
    Effect.gen(function* () {
      const { ask, events, sandbox } = yield* begin()
      yield* ask("run: npm run build", { approve: "none" })
      yield* ask(tool("Write", { file_path: join(sandbox.cwd, "note"), content: "" }), { approve: "none" })
      yield* ask(tool("Write", { file_path: join(sandbox.home, "note"), content: "" }), { approve: "none" })

      expect(requests(yield* events).map(({ always }) => always)).toEqual([
        "Bash(npm run *)",
        "the mode acceptEdits",
        `the folder ${sandbox.home}, the mode acceptEdits`,
      ])
    }),
  )

  it.live("keeps the deny rules of the configured command when it restores what was allowed", () =>
    Effect.gen(function* () {
      const settings = JSON.stringify({ permissions: { deny: ["Bash(touch allowed secret)"] } })
      const live = yield* begin({
        config: { agents: { "claude-code": { command: ["claude", "--settings", settings] } } },
      })
      yield* answering(live, "run: touch allowed", { decision: "always" })
      yield* live.unload

      yield* live.ask("run: touch allowed secret", { approve: "all" })
      expect(existsSync(join(live.sandbox.cwd, "secret"))).toBe(false)
    }),
  )

  it.live("declares the agent behind a launcher, so that it is never ended as a helper", () =>
    Effect.gen(function* () {
      const command = ["sh", "-c", 'claude "$@"; exit', "launcher"] as const
      const { ask, view } = yield* begin({ config: { agents: { "claude-code": { command } } } })
      yield* ask("hello")

      expect((yield* view).processes).toContainEqual(expect.objectContaining({ name: "claude", role: "agent" }))
    }),
  )

  it.live("does not tie the agent to the Claude Code session that its client runs in", () =>
    Effect.gen(function* () {
      const { ask, view } = yield* begin({ env: { CLAUDECODE: "1", CLAUDE_CODE_CHILD_SESSION: "1", MINE: "kept" } })
      yield* ask("hello")

      const environment = (yield* Witness.observe((yield* view).pids[0]))!.env.join("\n")
      expect(environment).toContain("MINE=kept")
      expect(environment).not.toMatch(/CLAUDECODE|CHILD_SESSION/)
    }),
  )
})

describe("Claude Code's settings", { timeout: 90_000 }, () => {
  /** Wakes the thread, and gives the settings as the model and the tools meet them. */
  const afterWake = Effect.fnUntraced(function* ({ ask, unload, model, sandbox }: Live) {
    yield* unload
    const file_path = join(sandbox.cwd, crypto.randomUUID())
    const write = tool("Write", { file_path, content: "x" })
    yield* ask(write, { approve: "none" })
    const request = yield* model.asked(write)
    return { model: request.model, effort: request.effort, editsFreely: existsSync(file_path) }
  })

  it.live("keeps model, thinking and permission mode, from the start or set with no turn after", () =>
    Effect.gen(function* () {
      const live = yield* begin({ settings: { model: "sonnet", thinking: "low", permissionMode: "acceptEdits" } })
      yield* live.ask("hello")
      const { model } = yield* live.model.asked("hello")
      expect(model).toContain("sonnet")
      expect(yield* afterWake(live)).toEqual({ model, effort: "low", editsFreely: true })

      yield* live.host.set({
        thread: live.thread,
        settings: { model: "opus", thinking: "max", permissionMode: "manual" },
      })
      expect(yield* afterWake(live)).toEqual({
        model: expect.stringContaining("opus"),
        effort: "max",
        editsFreely: false,
      })
    }),
  )

  it.live("follows /model, /effort and the agent's own change of mode", () =>
    Effect.gen(function* () {
      const live = yield* begin({ settings: { model: "opus", thinking: "low", permissionMode: "acceptEdits" } })
      yield* live.ask(tool("EnterPlanMode"))
      yield* live.ask("/model sonnet")
      expect(yield* live.ask("/effort high")).toContain("high")
      expect(yield* afterWake(live)).toEqual({
        model: expect.stringContaining("sonnet"),
        effort: "high",
        editsFreely: false,
      })

      yield* live.host.set({ thread: live.thread, settings: { permissionMode: "acceptEdits" } })
      expect(yield* afterWake(live)).toMatchObject({ editsFreely: true })
    }),
  )

  it.live.each(["a setting", "/model", "the settings file"])("keeps `opusplan`, chosen by %s, as two models", (by) =>
    Effect.gen(function* () {
      const live = yield* begin({ settings: by === "a setting" ? { model: "opusplan" } : {} })
      if (by === "the settings file") {
        const settings = { model: "opusplan", permissions: { defaultMode: "default" } }
        writeFileSync(join(live.sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
      }
      yield* live.ask(by === "/model" ? "/model opusplan" : "hello")
      yield* live.ask("/effort high")
      expect((yield* afterWake(live)).model).toContain("sonnet")

      yield* live.host.set({ thread: live.thread, settings: { permissionMode: "plan" } })
      expect((yield* afterWake(live)).model).toContain("opus")
      yield* live.ask("/model sonnet")
      yield* live.ask("/model")
      expect((yield* afterWake(live)).model).toContain("sonnet")
    }),
  )

  it.live("names the way to bypassPermissions, which a loaded agent refuses", () =>
    Effect.gen(function* () {
      const { ask, host, thread } = yield* begin()
      yield* ask("hello")

      const switched = host.set({ thread, settings: { permissionMode: "bypassPermissions" } })
      expect(yield* refusal(switched)).toMatchObject({ detail: expect.stringContaining("torpor unload") })
      expect(yield* ask("run: touch file", { approve: "none" })).toContain("declined")
    }),
  )

  it.live("takes no setting for a flag, and names the choices for one that it does not have", () =>
    Effect.gen(function* () {
      const live = yield* begin({ settings: { model: "--dangerously-skip-permissions", thinking: "hard" } })
      expect(yield* refusal(live.ask("hello"))).toMatchObject({
        _tag: "Invalid",
        detail: expect.stringContaining("low, medium"),
      })

      const reply = yield* live.ask("run: touch file", { settings: { thinking: "low" }, approve: "none" })
      expect(reply).toContain("declined")
      expect((yield* live.model.asked("run: touch file")).model).toBe("--dangerously-skip-permissions")
    }),
  )
})
