import { spawnSync } from "node:child_process"
import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { prompt } from "../../cli/test/proxyClient.ts"
import { desk } from "../../cli/test/proxyDesk.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import * as Witness from "../src/testing/Witness.ts"
import { finish, kinds, tool, UNTIL_FINISH } from "./acp-fixture.ts"
import { begin, deskOf, names, reopen, wrapped } from "./proxy-agents.ts"
import { bins } from "./support.ts"

const canFreezeFiles =
  spawnSync("sh", ["-c", `f=$(mktemp /tmp/torpor-XXXXXX); chattr +i $f && chattr -i $f; s=$?; rm $f; exit $s`])
    .status === 0

describe.each(names)("%s behind the proxy", (agent) => {
  it.live.skipIf(!canFreezeFiles)("quarantines a thread whose last turn the agent could not save", () =>
    Effect.gen(function* () {
      const { proxy, cwd, sandbox, until, fails, noAgentRuns } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* until(id, ({ state }) => state === "idle")
      const files = readdirSync(sandbox.home, { recursive: true, encoding: "utf8" })
      const history = join(
        sandbox.home,
        files.find((file) => file.endsWith(`${id}.jsonl`))!,
      )
      yield* Effect.acquireRelease(
        Effect.sync(() => spawnSync("chattr", ["+i", history])),
        () => Effect.sync(() => spawnSync("chattr", ["-i", history])),
      )

      yield* editor.ask(id, "second")
      yield* until(id, ({ state }) => state === "idle")
      editor.child.kill("SIGKILL")
      yield* noAgentRuns

      expect(yield* fails(5, ["recover", id])).toContain("the last turn is missing")
    }),
  )

  it.live("wakes with the editor's MCP server, and with the settings that were picked meanwhile", () =>
    Effect.gen(function* () {
      const { proxy, cwd, sandbox, model, unload, noAgentRuns, agentPids } = yield* deskOf(agent, { mcp: true })
      const { choices, shownAs } = wrapped[agent]
      const mcpServers = [
        { name: "editors", command: process.execPath, args: [sandbox.mcpServer, "--editors"], env: [] },
      ]
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd, { mcpServers })
      yield* editor.ask(yield* editor.open(cwd, { mcpServers }), "second session")
      for (const name of ["work", "work-2"]) yield* unload(name)
      yield* noAgentRuns

      for (const [configId, value] of Object.entries(choices)) {
        yield* editor.request("session/set_config_option", { sessionId, configId, value })
      }
      expect(yield* agentPids).toEqual([])
      yield* editor.ask(sessionId, "after")

      expect(yield* model.asked("after")).toMatchObject(shownAs)
      yield* eventually(Witness.mcpServers(sandbox), ({ length }) => length === 2)
      yield* unload(sessionId)
      expect(yield* Witness.mcpServers(sandbox)).toEqual([])
    }),
  )

  it.live("stays for a background shell, which the agent reports", () =>
    Effect.gen(function* () {
      const { proxy, cwd, fails, unload, noAgentRuns } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* editor.ask(id, `background: ${UNTIL_FINISH}`)

      expect(yield* fails(6, ["unload", id])).toMatch(/background-task|tool/)
      finish(cwd)
      yield* unload(id)
      yield* noAgentRuns
    }),
  )
})

describe.each(["claude-acp", "codex-acp"] as const)("%s behind the proxy", (agent) => {
  it.live("gives a fork a thread of its own", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, noAgentRuns } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* unload(id)

      const { sessionId: fork } = yield* editor.request("session/fork", { sessionId: id, cwd, mcpServers: [] })
      for (const session of [id, fork]) yield* unload(session)
      yield* noAgentRuns

      expect(yield* editor.ask(fork, "recall")).toBe(`Earlier you said: ["first"]`)
    }),
  )

  it.live("resumes a conversation that began with no prompt", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload } = yield* deskOf(agent)
      const editor = proxy()
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* editor.request("_session/steering", prompt(id, "first"))
      yield* eventually(Effect.sync(editor.said), (said) => said.includes("first"))
      yield* unload(id)

      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first"]`)
    }),
  )

  it.live("keeps the narrower mode that a second resume asks for", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, view } = yield* deskOf(agent)
      const { asking, choices } = wrapped[agent]
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      yield* editor.request("session/set_mode", { sessionId, modeId: choices.mode })

      const configOptions = [{ configId: "mode", value: asking }]
      yield* editor.request("session/resume", { sessionId, cwd, mcpServers: [], configOptions })
      yield* unload(sessionId)
      yield* editor.ask(sessionId, "second")

      expect((yield* view(sessionId)).accepted.permissionMode).toBe(asking)
    }),
  )

  it.live("serves an editor that speaks version 2", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, noAgentRuns, fails } = yield* deskOf(agent)
      const editor = proxy()
      yield* editor.request("initialize", {
        protocolVersion: 2,
        info: { name: "test", version: "1" },
        capabilities: {},
      })
      const id = yield* editor.open(cwd)
      const ask = Effect.fnUntraced(function* (text: string) {
        const from = editor.frames.length
        yield* editor.request("session/prompt", { ...prompt(id, text), idempotencyKey: text.slice(0, 6) })
        const states = Effect.sync(() => editor.updates("state_update", from))
        yield* eventually(states, (all) => all.some(({ stopReason }) => stopReason))
        return editor.said(from)
      })

      yield* ask(`background: ${UNTIL_FINISH}`)
      expect(yield* fails(6, ["unload", id])).toContain("background-task")
      finish(cwd)
      yield* unload(id)
      yield* noAgentRuns

      expect(yield* ask("recall")).toMatch(/^Earlier you said: \["background/)

      // The agent answers a repeated prompt and starts no turn, so there is none to wait for.
      yield* editor.request("session/prompt", { ...prompt(id, "recall"), idempotencyKey: "recall" })
      yield* unload(id)
      yield* noAgentRuns
    }),
  )
})

describe("claude-acp behind the proxy", () => {
  it.live("unloads one session while another works, and the wrapper with the last", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, view, model, noAgentRuns, json } = yield* deskOf("claude-acp")
      const editor = proxy()
      const idle = yield* begin(editor, cwd)
      const busy = yield* editor.open(cwd)
      const turn = editor.begin("session/prompt", prompt(busy, "wait: 600000"))
      yield* model.asked("wait: 600000")
      const { pids } = yield* view(idle)

      yield* unload(idle)

      expect([pids.length, yield* Effect.filter(pids, Witness.isAlive)]).toEqual([1, []])
      expect(yield* json("receipts", idle)).toMatchObject([{ complete: true }])
      expect((yield* view(busy)).state).toBe("busy")
      editor.send({ method: "session/cancel", params: { sessionId: busy } })
      expect((yield* turn).result.stopReason).toBe("cancelled")
      yield* unload(busy)
      yield* noAgentRuns
    }),
  )

  it.live(
    "hands the agent a prompt that comes during a turn, and shows only the raw messages that were asked for",
    () =>
      Effect.gen(function* () {
        const reply = yield* Deferred.make<MockModel.Reply>()
        const script: MockModel.Script = (_) => (_.prompt === "slow" ? Deferred.await(reply) : MockModel.steered(_))
        const { proxy, cwd, model, unload } = yield* deskOf("claude-acp", { script })
        const editor = proxy()
        const id = yield* begin(editor, cwd, { _meta: { claudeCode: { emitRawSDKMessages: [{ type: "result" }] } } })

        const slow = editor.begin("session/prompt", prompt(id, "slow"))
        yield* model.asked("slow")
        const queued = editor.begin("session/prompt", prompt(id, "queued"))
        yield* Deferred.succeed(reply, { text: "At last." })

        expect(yield* Effect.all([slow, queued])).toMatchObject([{ result: {} }, { result: {} }])
        yield* unload(id)
        expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first","slow","queued"]`)
        const raw = editor.frames.filter(({ method }) => method === "_claude/sdkMessage")
        expect(new Set(raw.map(({ params }) => params.message.type))).toEqual(new Set(["result"]))
      }),
  )

  it.live("corrects the options when a model that was picked while unloaded has others", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload } = yield* deskOf("claude-acp")
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      yield* unload(sessionId)
      const ids = ({ configOptions }: any) => configOptions.map(({ id }: any) => id)

      const answer = yield* editor.request("session/set_config_option", {
        sessionId,
        configId: "model",
        value: "sonnet",
      })
      yield* editor.ask(sessionId, "after")

      expect(ids(answer)).toContain("fast")
      expect(ids(editor.updates("config_option_update").at(-1))).not.toContain("fast")
    }),
  )

  // Remote Control needs a real login, so the model says the wrapper's words.
  it.live("stays while Remote Control is on", () =>
    Effect.gen(function* () {
      const script: MockModel.Script = ({ prompt }) => Effect.succeed({ text: `Remote Control is ${prompt}.` })
      const { proxy, cwd, fails, unload } = yield* deskOf("claude-acp", { script })
      const editor = proxy()
      const id = yield* begin(editor, cwd)

      yield* editor.ask(id, "active")
      expect(yield* fails(6, ["unload", id])).toContain("Remote Control")
      yield* editor.ask(id, "off")
      yield* unload(id)
    }),
  )

  it.live("ends a session's process at its close, and forgets it at its delete", () =>
    Effect.gen(function* () {
      const { proxy, cwd, until, json } = yield* deskOf("claude-acp")
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)

      yield* editor.request("session/close", { sessionId })
      yield* until(sessionId, ({ state, hostPid }) => state === "unloaded" && hostPid === null)
      yield* editor.request("session/resume", { sessionId, cwd })
      yield* editor.ask(sessionId, "second")
      yield* editor.request("session/delete", { sessionId })

      yield* eventually(json("ps"), ({ length }) => length === 0)
    }),
  )
})

describe("codex-acp behind the proxy", () => {
  it.live("does not log in again after a logout elsewhere", () =>
    Effect.gen(function* () {
      const { proxy, cwd, sandbox, unload } = yield* deskOf("codex-acp")
      const login = join(sandbox.home, ".codex/auth.json")
      const editor = proxy()
      yield* editor.initialize()
      yield* editor.request("authenticate", { methodId: "api-key" })
      yield* unload(yield* editor.open(cwd))
      rmSync(login)

      yield* editor.request("session/list")

      expect(existsSync(login)).toBe(false)
    }),
  )

  it.live("stays for a later model's subagent until its report is read, and for its script", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.body.includes("tool: ") ? MockModel.steered(_) : Deferred.await(reply))
      const { proxy, cwd, unload, view, until } = yield* deskOf("codex-acp", { script })
      const editor = proxy()
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* editor.request("session/set_model", { sessionId: id, modelId: "gpt-6.3-astra[low]" })
      const says = (text: string) => until(id, ({ blockers }) => blockers.some(({ detail }) => detail.includes(text)))

      yield* editor.ask(
        id,
        tool("collaboration.spawn_agent", { message: "errand", task_name: "errand", fork_turns: "none" }),
      )
      expect(kinds(yield* view(id))).toContain("subagent")
      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* says("report of /root/errand")

      yield* editor.ask(
        id,
        tool("exec", { freeform: "await yield_control(); await new Promise(r => setTimeout(r, 600000))" }),
      )
      yield* says("script")
      yield* editor.ask(id, tool("wait", { cell_id: "1", terminate: true }))
      yield* unload(id)
      expect((yield* view(id)).accepted).toMatchObject({ model: "gpt-6.3-astra", thinking: "low" })
    }),
  )

  it.live.each([{}, { subagents: {} }])(
    "stays for a subagent in version 1, with the capabilities %j",
    (clientCapabilities) =>
      Effect.gen(function* () {
        const reply = yield* Deferred.make<MockModel.Reply>()
        const script: MockModel.Script = (_) => (_.prompt === "errand" ? Deferred.await(reply) : MockModel.steered(_))
        const { proxy, cwd, model, unload, until } = yield* deskOf("codex-acp", { script })
        const editor = proxy()
        yield* editor.initialize({ clientCapabilities })
        const id = yield* editor.open(cwd)
        yield* editor.ask(id, tool("multi_agent_v1.spawn_agent", { message: "errand" }))
        yield* model.asked("errand")
        expect(kinds(yield* until(id, ({ blockers }) => blockers.length < 2))).toEqual(["subagent"])

        yield* Deferred.succeed(reply, { text: "From the subagent." })
        yield* unload(id)
      }),
  )
})

describe("qwen-code behind the proxy", () => {
  it.live("keeps its saved credentials through a wake", () =>
    Effect.gen(function* () {
      const { proxy, cwd, sandbox, unload } = yield* deskOf("qwen-code")
      const credentials = join(sandbox.home, ".qwen/oauth_creds.json")
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* editor.request("authenticate", { methodId: "openai" })
      yield* unload(id)
      writeFileSync(credentials, "{}")

      yield* editor.ask(id, "second")

      expect(existsSync(credentials)).toBe(true)
    }),
  )

  it.live("keeps the editor's id through /clear", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, view } = yield* deskOf("qwen-code")
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      for (const text of ["/clear", "B"]) yield* editor.ask(id, text)
      yield* unload(id)

      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["B"]`)
      expect((yield* view(id)).nativeSessionId).not.toBe(id)
      // Qwen Code itself names the new id in this one notification, as it clears the goal.
      const frames = editor.frames.filter(({ method }) => method !== "qwen/notify/session/goal-changed")
      expect(new Set(frames.flatMap(({ params }) => params?.sessionId ?? []))).toEqual(new Set([id]))
      yield* editor.quit

      const next = proxy()
      yield* next.initialize()
      expect((yield* next.request("session/list", { cwd })).sessions).toMatchObject([{ sessionId: id }])
    }),
  )
})

describe.each([
  ["gemini", ["gemini", "--acp"]],
  ["opencode", ["opencode", "acp"]],
] as const)("%s behind the proxy", (agent, command) => {
  it.live("is passed through, and is unloaded only once process evidence is accepted", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json, writeConfig, unload, noAgentRuns } = yield* desk(command, { agent, bins })
      const plainly = proxy()
      const id = yield* begin(plainly, cwd)
      expect(yield* json("ps")).toEqual([])
      yield* plainly.quit
      yield* noAgentRuns

      writeConfig({ agents: { [agent]: { idleEvidence: "processes" } } })
      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toBe("You said: first")
      yield* unload(id)
      yield* noAgentRuns
      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first"]`)
    }),
  )
})
