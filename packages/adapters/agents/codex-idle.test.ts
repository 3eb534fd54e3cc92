import { existsSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import { replyText } from "@torpor/core/model/Event"
import * as Scripts from "../src/agents/codex/Scripts.ts"
import { isBlockedBy, isUnloaded } from "../src/testing/conformance/Subject.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import * as Witness from "../src/testing/Witness.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import { codex, mode, requests, tool, updates } from "./codex-fixture.ts"

const laterModel = { settings: { model: "gpt-6.3-astra", permissionMode: "danger-full-access" } }
const leave = (script: string) => tool("exec", { freeform: `await yield_control(); ${script}` })
const pause = (millis: number) => `await new Promise((resolve) => setTimeout(resolve, ${millis}))`

describe("work that Codex does while it calls itself idle", () => {
  it.live("a subagent blocks, and its words are not the thread's", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.prompt === "errand" ? Deferred.await(reply) : MockModel.steered(_))
      const { start, model, pids } = yield* codex({ script })
      const chat = yield* start()
      yield* chat.ask(tool("multi_agent_v1.spawn_agent", { message: "errand" }))
      yield* model.asked("errand")
      expect((yield* chat.until(({ blockers }) => blockers.length < 2)).blockers).toMatchObject([{ kind: "subagent" }])

      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* chat.unload
      expect((yield* chat.events).map(replyText).join("")).not.toContain("From the subagent.")
      expect(yield* pids).toEqual([])
    }),
  )

  it.live("a subagent's report blocks until the model has been given it", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.body.includes("tool: ") ? MockModel.steered(_) : Deferred.await(reply))
      const { start, model } = yield* codex({ script })
      const chat = yield* start(laterModel)
      yield* chat.ask(tool("collaboration.spawn_agent", { message: "errand", task_name: "errand", fork_turns: "none" }))
      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* chat.until(({ blockers }) => blockers.some(({ detail }) => detail.includes("report of /root/errand")))

      yield* chat.ask("hello")
      yield* chat.unload
      yield* chat.ask("again")
      expect((yield* model.asked("again")).body).toContain("From the subagent.")
    }),
  )

  it.live("a script that outlives its turn blocks until the model ends it", () =>
    Effect.gen(function* () {
      const { host, start, rolloutOf } = yield* codex()
      const chat = yield* start(laterModel)
      yield* chat.ask(leave(pause(600_000)))
      expect((yield* Effect.flip(host.unload({ thread: chat.thread }))).message).toContain("script")
      const rollout = yield* rolloutOf(chat)
      yield* chat.ask(tool("wait", { cell_id: "1", yield_time_ms: 1 }))
      expect(yield* Scripts.leftRunning(rollout, 0)).toEqual(["1"])
      expect(yield* Scripts.leftRunning(rollout, Date.now())).toEqual([])

      yield* chat.ask(tool("wait", { cell_id: "1", terminate: true }))
      expect(yield* Scripts.leftRunning(rollout, 0)).toEqual([])
      yield* chat.unload
    }),
  )

  it.live("a script that ends by itself stops blocking, though the model never waits for it", () =>
    Effect.gen(function* () {
      const { start, rolloutOf } = yield* codex()
      const chat = yield* start(laterModel)
      yield* chat.ask(leave(pause(500)))
      yield* chat.unload
      expect(yield* Scripts.leftRunning(yield* rolloutOf(chat), 0)).toEqual(["1"])
    }),
  )

  it.live("a message in Codex's own queue blocks, and then runs once", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.prompt === "slow" ? Deferred.await(reply) : MockModel.steered(_))
      const { host, start, model, plainCodex } = yield* codex({ script })
      const chat = yield* start()
      yield* host.send({ thread: chat.thread, content: "slow" })
      yield* model.asked("slow")
      const threadId = (yield* chat.view).nativeSessionId
      const input = [{ type: "text", text: "queued" }]
      yield* plainCodex("thread/queue/add", { threadId, input, clientUserMessageId: "q" }, Schema.Unknown)
      yield* chat.until(isBlockedBy("queued"))

      yield* Deferred.succeed(reply, { text: "Done." })
      yield* chat.unload
      expect(yield* model.runs("queued")).toBe(1)
      expect((yield* chat.events).map(replyText).join("")).toContain("You said: queued")
    }),
  )

  it.live("a goal blocks, and the turns that it starts are recorded", () =>
    Effect.gen(function* () {
      const go = yield* Deferred.make<MockModel.Reply>()
      let goal = false
      const script: MockModel.Script = (_) => (goal ? Deferred.await(go) : MockModel.steered(_))
      const { host, start, plainCodex } = yield* codex({ script })
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.unload
      const threadId = (yield* chat.view).nativeSessionId
      yield* plainCodex("thread/goal/set", { threadId, objective: "Tidy up", tokenBudget: 1 }, Schema.Unknown)
      goal = true

      yield* Effect.scoped(host.wake({ thread: chat.thread, cause: "a request" }))
      yield* chat.until((view) => isBlockedBy("timer")(view) && view.state === "busy")

      yield* Deferred.succeed(go, { text: "That spent the budget." })
      yield* chat.unload
      const states = (yield* chat.events).flatMap((event) => (event.type === "turn" ? [event.state] : []))
      expect(states).toEqual(["submitted", "completed", "submitted", "completed"])
    }),
  )

  it.live("a hook that outlasts its turn is not reported, and blocks as a job", () =>
    Effect.gen(function* () {
      const { start, addHook, inWorkspace } = yield* codex()
      const command = "touch up; until [ -e finish ]; do sleep 0.1; done"
      yield* addHook("Stop", `{ type = "command", command = "${command}", async = true }`)

      const chat = yield* start()
      yield* chat.ask("hello")
      yield* LiveHost.eventually(
        Effect.sync(() => existsSync(inWorkspace("up"))),
        Boolean,
      )
      expect(isBlockedBy("job")(yield* chat.view)).toBe(true)
      writeFileSync(inWorkspace("finish"), "")
      yield* chat.unload
    }),
  )

  it.live("none is imagined where goals are switched off", () =>
    Effect.gen(function* () {
      const { start, enable } = yield* codex()
      enable("goals = false")
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.unload
      expect(isUnloaded(yield* chat.view)).toBe(true)
    }),
  )

  it.live("a background terminal inside Codex's sandbox is dated from its start, and ended on request", () =>
    Effect.gen(function* () {
      const { host, start, pids } = yield* codex()
      const chat = yield* start(mode("workspace-write"))
      yield* chat.ask("background: sleep 600")
      const { blockers } = yield* chat.view
      const turnEnded = (yield* chat.events).findLast(({ type }) => type === "turn")!.at
      expect(blockers.find(({ kind }) => kind === "background-task")?.since).toBeLessThan(turnEnded)
      expect(yield* host.unload({ thread: chat.thread, killJobs: true })).toMatchObject({ complete: true })
      expect(yield* pids).toEqual([])
    }),
  )
})

describe("processes", () => {
  it.live("the native binary runs, with no launcher", () =>
    Effect.gen(function* () {
      // As on Node 20, where the launcher cannot replace itself, and so stays.
      const env = { NODE_OPTIONS: "--import=data:text/javascript,process.execve=undefined" }
      const chat = yield* (yield* codex({ env })).start()
      yield* chat.ask("hello")
      const agent = (yield* chat.view).processes.find(({ role }) => role === "agent")
      expect(Proc.link(agent!.pid, "exe")).toMatch(/vendor\/.*\/codex$/)
    }),
  )

  it.live("an MCP server whose launcher takes its time is waited for, and is a helper", () =>
    Effect.gen(function* () {
      const { start, sandbox, editConfig, inWorkspace, pids } = yield* codex({ mcp: true })
      const late = `until [ -e ${inWorkspace("go")} ]; do sleep 0.1; done; node ${sandbox.mcpServer}; true`
      editConfig((text) =>
        text.replace(/^mcp_servers.*/m, `mcp_servers.tiny = { command = "sh", args = ["-c", "${late}"] }`),
      )
      const chat = yield* start()
      const turn = yield* Effect.forkChild(chat.ask("hello"))
      yield* chat.until(({ processes }) => processes.some(({ name }) => name === "sleep"))
      writeFileSync(inWorkspace("go"), "")
      yield* Fiber.join(turn)
      const [server] = yield* LiveHost.eventually(Witness.mcpServers(sandbox), ({ length }) => length > 0)
      yield* chat.until(({ processes }) => processes.some(({ pid, role }) => pid === server && role === "helper"))

      expect(yield* chat.ask(tool("mcp__tiny.echo", { text: "hi" }), { approve: "all" })).toContain("echo: hi")
      expect(yield* requests(chat)).toMatchObject([{ kind: "approval", input: { text: "hi" } }])
      yield* chat.unload
      expect(yield* pids).toEqual([])
    }),
  )

  it.live("the script runner of later models is a helper", () =>
    Effect.gen(function* () {
      const { host, start, pids } = yield* codex()
      const chat = yield* start({ settings: { model: "gpt-6.3-astra" } })
      const freeform = `text((await tools.exec_command({ cmd: "echo from a script" })).output)`
      expect(yield* chat.ask(tool("exec", { freeform }))).toContain("from a script")
      expect(yield* updates(chat, "tool_call")).toMatchObject([{ kind: "execute" }])
      yield* chat.unload
      expect(yield* host.receipts({ thread: chat.thread })).toMatchObject([{ complete: true, jobsLeft: [] }])
      expect(yield* pids).toEqual([])
    }),
  )

  it.live("a command with no environment, like an MCP server's, is a job", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* codex({ mcp: true })
      const chat = yield* start(mode("danger-full-access"))
      yield* chat.ask(`background: exec env -i HOME=${sandbox.home} sleep 600`)
      yield* chat.until(({ processes }) => processes.some(({ name }) => name === "sleep"))
      yield* chat.ask("hello")
      expect((yield* chat.view).processes.find(({ name }) => name === "sleep")?.role).toBe("job")
    }),
  )

  it.live(
    "a detached process outlives Codex, and is listed though the config keeps the environment from commands",
    () =>
      Effect.gen(function* () {
        const { start, addConfig, pids } = yield* codex()
        addConfig(`shell_environment_policy.inherit = "core"`)
        const chat = yield* start(mode("danger-full-access"))
        yield* chat.ask("run: setsid -f sh -c 'touch up; exec sleep 600' > /dev/null 2>&1; until [ -e up ]; do :; done")
        const { processes } = yield* chat.until((view) => view.processes.some(({ name }) => name === "sleep"))
        const sleep = processes.find(({ name }) => name === "sleep")!
        expect(sleep.role).toBe("detached")

        yield* chat.unload
        expect(yield* pids).toEqual([sleep.pid])
      }),
  )
})
