/** `torpor-codex app-server` under a client of Codex's own protocol. */
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { turn } from "../../cli/test/codexClient.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import * as Witness from "../src/testing/Witness.ts"
import { fullAccess, isBlockedBy, site } from "./codex-dropin-fixture.ts"
import { tool } from "./codex-fixture.ts"

const untilFile = (file: string) => `until [ -e ${file} ]; do sleep 0.1; done; touch ${file}.done`
const appears = (file: string) =>
  eventually(
    Effect.sync(() => existsSync(file)),
    (isThere) => isThere,
  )

describe("an unload", () => {
  it.live("ends one thread's MCP servers and no other's, and the client sees an idle thread throughout", () =>
    Effect.gen(function* () {
      const { dropIn, unload, until, servers, model } = yield* site({ furnish: ["stateful"] })
      const client = yield* dropIn()
      const first = yield* client.open(fullAccess)
      yield* client.ask(first, "mcp: stateful count")
      yield* until(first, ({ blockers }) => blockers.length === 0)
      const second = yield* client.open(fullAccess)
      yield* client.ask(second, "mcp: stateful count")
      const before = yield* servers
      const { processes } = yield* until(
        first,
        (_) => _.blockers.length === 0 && _.processes.some(({ role }) => role === "helper"),
      )
      const own = processes.filter(({ role }) => role === "helper").map(({ pid }) => pid)
      expect([before.length, own.length]).toEqual([2, 1])
      const seen = client.frames.length

      expect(yield* unload(first)).toMatchObject({ complete: true, ended: [], survivors: [] })

      expect(yield* servers).toEqual(before.filter((pid) => !own.includes(pid)))
      expect(client.frames.slice(seen).filter(({ method }) => /status|closed/.test(method))).toEqual([])
      expect((yield* client.request("thread/loaded/list")).data.toSorted()).toEqual([first, second].toSorted())
      expect((yield* client.request("thread/read", { threadId: first })).thread.status).toEqual({ type: "idle" })
      expect((yield* client.request("thread/list")).data).toMatchObject(Arr.replicate({ status: { type: "idle" } }, 2))
      for (const read of ["turns/list", "goal/get", "queue/list", "backgroundTerminals/list"]) {
        yield* client.request(`thread/${read}`, { threadId: first })
      }
      yield* client.request("thread/name/set", { threadId: first, name: "Renamed" })
      expect(yield* until(first, () => true)).toMatchObject({ state: "unloaded", processes: [] })

      expect(yield* client.ask(second, "mcp: stateful count")).toContain("count: 2")
      expect(yield* client.ask(first, "mcp: stateful count {}")).toContain("count: 1")
      expect((yield* model.asked("mcp: stateful count {}")).body).toContain("was restarted")
      const history = yield* client.request("thread/turns/list", { threadId: first, itemsView: "full" })
      expect(JSON.stringify([client.frames, history])).not.toContain("was restarted")
    }),
  )

  it.live("by the timer takes threads whose servers started together, and leaves those with nothing to free", () =>
    Effect.gen(function* () {
      const { dropIn, until, servers, inWorkspace, torpor } = yield* site({ furnish: ["quick"], idleTimeoutMs: 300 })
      const client = yield* dropIn(undefined, { optOutNotificationMethods: ["mcpServer/startupStatus/updated"] })
      const folders = ["a", "b", "c"].map(inWorkspace)
      for (const folder of folders) mkdirSync(folder)
      const ids = yield* Effect.forEach(folders, (cwd) => client.open({ cwd }), { concurrency: "unbounded" })
      const [unused = "", ...used] = ids
      yield* eventually(servers, ({ length }) => length === 3)
      const bare = yield* client.open({ config: { "mcp_servers.quick.enabled": false } })
      for (const id of [...used, bare]) yield* client.ask(id, "hello")

      for (const id of used) yield* until(id, ({ state }) => state === "unloaded")

      for (const id of used)
        expect(yield* torpor.receipts({ thread: id })).toMatchObject([{ complete: true, ended: [] }])
      expect(yield* servers).toHaveLength(1)
      expect(yield* until(bare, isBlockedBy("nothing-to-free"))).toMatchObject({ state: "idle", generation: 1 })
      expect(yield* until(unused, isBlockedBy("not-resumable"))).toMatchObject({ state: "idle", generation: 1 })
      expect(
        yield* client.ask(unused, 'mcp: quick echo {"text":"alive"}', {
          approvalPolicy: "never",
          sandboxPolicy: { type: "dangerFullAccess" },
        }),
      ).toContain("echo: alive")
      expect(client.frames.filter(({ method }) => method === "mcpServer/startupStatus/updated")).toEqual([])
    }),
  )

  it.live("keeps the thread's config, and the sandbox and mode that its last turn chose", () =>
    Effect.gen(function* () {
      const { dropIn, unload, model, inWorkspace, sandbox } = yield* site({ furnish: ["quick"] })
      const client = yield* dropIn()
      const id = yield* client.open({ ...fullAccess, config: { "mcp_servers.quick.enabled": false } })
      const sandboxPolicy = { type: "workspaceWrite", writableRoots: [sandbox.home], networkAccess: true }
      const collaborationMode = { mode: "plan", settings: { model: "gpt-5.5", reasoning_effort: "high" } }
      mkdirSync(inWorkspace("inner"))
      yield* client.ask(id, "first", { sandboxPolicy, collaborationMode, cwd: inWorkspace("inner") })
      const inForce = Effect.map(client.request("thread/resume", { threadId: id, excludeTurns: true }), (answer) => ({
        ...answer,
        thread: null,
      }))
      const before = yield* inForce

      yield* unload(id)

      expect(yield* inForce).toEqual(before)
      expect(before).toMatchObject({ sandbox: sandboxPolicy, collaborationMode: { mode: "plan" } })
      yield* client.ask(id, "second")
      expect((yield* model.asked("second")).tools).toEqual((yield* model.asked("first")).tools)
      expect((yield* model.asked("second")).body).not.toContain("mcp__quick")
    }),
  )

  it.live("keeps an approval for the session, and waits for one that is open", () =>
    Effect.gen(function* () {
      const { dropIn, unload, until } = yield* site()
      const client = yield* dropIn({ "item/commandExecution/requestApproval": () => undefined })
      const id = yield* client.open({ sandbox: "danger-full-access", approvalPolicy: "untrusted" })
      const asking = yield* Effect.forkChild(client.ask(id, "run: touch made"))
      yield* until(id, isBlockedBy("approval"))
      const requests = () => client.frames.filter(({ method }) => method === "item/commandExecution/requestApproval")
      client.send({ id: requests()[0]!.id, result: { decision: "acceptForSession" } })
      yield* Fiber.join(asking)

      yield* unload(id)

      expect(yield* client.ask(id, "run: touch made")).toContain("exited with code 0")
      expect(requests()).toHaveLength(1)
      yield* Effect.forkChild(client.ask(id, "run: touch other"))
      yield* client.sees("item/commandExecution/requestApproval", ({ command }) => command.includes("other"))
    }),
  )
})

describe("work that Codex's own close would end blocks the unload:", () => {
  it.live("a background terminal, also once the client has unsubscribed, and in no other thread", () =>
    Effect.gen(function* () {
      const { dropIn, unload, until, inWorkspace } = yield* site({ idleTimeoutMs: 300 })
      const client = yield* dropIn()
      const [id, other] = [yield* client.open(fullAccess), yield* client.open(fullAccess)]
      yield* client.ask(other, "hello")
      yield* client.ask(id, `background: ${untilFile(inWorkspace("go"))}`)
      expect(yield* client.request("thread/unsubscribe", { threadId: id })).toEqual({ status: "unsubscribed" })

      yield* until(id, isBlockedBy("background-task"))
      expect(yield* unload(other)).toMatchObject({ complete: true })

      writeFileSync(inWorkspace("go"), "")
      yield* appears(inWorkspace("go.done"))
      yield* until(id, ({ state }) => state === "unloaded")
    }),
  )

  it.live("a subagent, which is then closed with its parent", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.body.includes("tool: ") ? MockModel.steered(_) : Deferred.await(reply))
      const { dropIn, unload, until } = yield* site({ script })
      const client = yield* dropIn()
      const id = yield* client.open({ ...fullAccess, model: "gpt-6-sol" })
      yield* client.ask(
        id,
        tool("collaboration.spawn_agent", { message: "errand", task_name: "errand", fork_turns: "none" }),
      )
      yield* until(id, isBlockedBy("subagent"))
      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* until(id, ({ blockers }) => blockers.some(({ detail }) => detail.includes("report of /root/errand")))
      yield* client.ask(id, "hello")
      expect((yield* client.request("thread/loaded/list")).data).toHaveLength(2)

      yield* unload(id)

      expect((yield* client.request("thread/loaded/list")).data).toEqual([id])
    }),
  )

  it.live("a hook that runs in the background", () =>
    Effect.gen(function* () {
      const { dropIn, unload, until, inWorkspace, addConfig } = yield* site()
      addConfig(
        `hooks.Stop = [{ hooks = [{ type = "command", async = true, command = "${untilFile(inWorkspace("go"))}" }] }]`,
      )
      const client = yield* dropIn()
      const [{ key, currentHash }] = (yield* client.request("hooks/list", { cwds: [] })).data[0].hooks
      addConfig(`hooks.state."${key}".trusted_hash = "${currentHash}"`)
      const id = yield* client.open()
      yield* client.ask(id, "hello")

      yield* until(id, ({ blockers }) =>
        blockers.some(({ kind, detail }) => kind === "hook" && detail.startsWith("sleep")),
      )

      writeFileSync(inWorkspace("go"), "")
      yield* unload(id)
      expect(existsSync(inWorkspace("go.done"))).toBe(true)
    }),
  )

  it.live("the build of an MCP server that started at its first call, but not that server's own worker", () =>
    Effect.gen(function* () {
      const { dropIn, unload, until, inWorkspace, servers } = yield* site({ furnish: ["parent"] })
      const client = yield* dropIn()
      const id = yield* client.open(fullAccess)
      yield* client.sees("mcpServer/startupStatus/updated", ({ status }) => status === "ready")
      yield* client.ask(id, "hello")
      yield* unload(id)
      yield* client.ask(id, `mcp: parent start ${JSON.stringify({ until: inWorkspace("go") })}`)

      yield* until(id, ({ blockers }) => blockers.some(({ kind, detail }) => kind === "job" && detail.startsWith("sh")))

      writeFileSync(inWorkspace("go"), "")
      expect(yield* unload(id)).toMatchObject({ complete: true, jobsLeft: [] })
      expect([existsSync(inWorkspace("go.done")), yield* servers]).toEqual([true, []])
    }),
  )
})

describe("a thread", () => {
  it.live("goes from the client to `torpor send` and back, and to the next client", () =>
    Effect.gen(function* () {
      const { dropIn, ok, torpor, sandbox } = yield* site()
      const client = yield* dropIn()
      const id = yield* client.open(fullAccess)
      yield* client.ask(id, "one")
      const [{ name } = { name: "" }] = (yield* torpor.list({})).threads

      expect(yield* ok("send", "--thread", name, "recall")).toContain('["one"]')
      expect(yield* client.ask(id, "recall")).toContain('["one","recall"]')
      client.child.stdin.end()
      expect(yield* client.exit).toMatchObject({ code: 0 })
      const next = yield* dropIn()
      yield* next.request("thread/resume", { threadId: id, sandbox: "read-only" })
      yield* next.ask(id, "last")

      const expected = { name, agent: "codex", cwd: sandbox.cwd, accepted: { permissionMode: "read-only+never" } }
      expect((yield* torpor.list({})).threads).toMatchObject([expected])
      expect(yield* torpor.receipts({ thread: id })).toMatchObject(Arr.replicate({ complete: true }, 3))
    }),
  )

  it.live("takes a mode that `torpor set` gives it, and its client is told", () =>
    Effect.gen(function* () {
      const { dropIn, ok, model } = yield* site()
      const client = yield* dropIn()
      const id = yield* client.open(fullAccess)
      yield* client.ask(id, "one")

      yield* ok("set", id, "--permission-mode", "read-only")
      yield* client.ask(id, "two")

      expect((yield* client.sees("thread/settings/updated")).threadSettings.sandboxPolicy.type).toBe("readOnly")
      expect((yield* model.asked("two")).body).toContain("`sandbox_mode` is `read-only`")
    }),
  )

  it.live("may be steered, interrupted, forced out of a turn, and deleted before its first message", () =>
    Effect.gen(function* () {
      const { dropIn, torpor, model, until, servers } = yield* site({ furnish: ["quick"] })
      const client = yield* dropIn()
      const threadId = yield* client.open()
      const turnId = (yield* client.request("turn/start", turn(threadId, "wait: 600000"))).turn.id
      yield* model.asked("wait: 600000")

      expect((yield* client.request("turn/start", turn(threadId, "and this"))).turn.id).toBe(turnId)
      yield* client.request("turn/interrupt", { threadId, turnId })
      expect(yield* client.ended(turnId)).toMatchObject({ status: "interrupted" })

      const forced = (yield* client.request("turn/start", turn(threadId, "wait: 600001"))).turn.id
      yield* until(threadId, isBlockedBy("turn"))
      expect(yield* torpor.unload({ thread: threadId, force: true })).toMatchObject({ complete: true })
      expect([(yield* client.ended(forced)).status, yield* servers]).toEqual(["interrupted", []])
      expect(yield* client.ask(threadId, "hello")).toBe("You said: hello")

      const unused = yield* client.open()
      yield* until(unused, isBlockedBy("not-resumable"))
      yield* client.request("thread/delete", { threadId: unused })
      yield* eventually(torpor.list({}), ({ threads }) => threads.length === 1)
    }),
  )

  it.live("may be forked, rewound, archived and deleted while it sleeps, and an ephemeral one is left to Codex", () =>
    Effect.gen(function* () {
      const { dropIn, unload, torpor } = yield* site()
      const client = yield* dropIn()
      const ephemeral = yield* client.open({ ephemeral: true })
      const threadId = yield* client.open()
      for (const text of ["one", "two"]) yield* client.ask(threadId, text)
      yield* unload(threadId)
      const fork = (yield* client.request("thread/fork", { threadId })).thread.id
      const [last] = (yield* client.request("thread/turns/list", { threadId })).data
      yield* unload(threadId)
      yield* client.request("thread/revert", { threadId, beforeTurnId: last.id })
      yield* Effect.all([unload(threadId), unload(fork)])

      expect(yield* client.ask(threadId, "recall")).toContain('["one"]')
      expect(yield* client.ask(fork, "recall")).toContain('["one","two"]')
      expect(yield* client.ask(ephemeral, "hello")).toBe("You said: hello")

      yield* client.request("thread/archive", { threadId })
      expect((yield* client.call("thread/resume", { threadId })).error.message).not.toContain("Torpor")
      yield* client.request("thread/unarchive", { threadId })
      yield* client.request("thread/resume", { threadId })
      expect(yield* client.ask(threadId, "recall")).toContain('["one","recall"]')
      yield* client.request("thread/delete", { threadId: fork })
      yield* eventually(torpor.list({}), ({ threads }) => threads.map((_) => _.nativeSessionId).join() === threadId)
    }),
  )
})

it.live("the drop-in ends when Codex dies, and the conversation goes on in the next", () =>
  Effect.gen(function* () {
    const { dropIn, until, sandbox } = yield* site({ furnish: ["quick"] })
    const client = yield* dropIn()
    const id = yield* client.open()
    yield* client.ask(id, "one")
    const { processes } = yield* until(id, ({ blockers }) => blockers.length === 0)

    yield* Witness.kill(processes.find(({ role }) => role === "agent")!.pid)

    expect(yield* client.exit).toMatchObject({ code: 1 })
    yield* eventually(Witness.pids(sandbox), ({ length }) => length === 0)
    const next = yield* dropIn()
    yield* next.request("thread/resume", { threadId: id })
    expect(yield* next.ask(id, "recall")).toContain('["one"]')
  }),
)

const AIMED = Number(process.env.TORPOR_AIMED_MESSAGES ?? 15)

it.live(
  `${AIMED} messages aimed at the moment of an unload each run once`,
  () =>
    Effect.gen(function* () {
      const { dropIn, torpor, model, until } = yield* site({ furnish: ["quick"] })
      const client = yield* dropIn()
      const receipts: Array<unknown> = []
      // A close takes a few milliseconds with no MCP server running, and seconds with one.
      const converse = Effect.fnUntraced(function* (lane: number) {
        const id = yield* client.open(fullAccess)
        const said = ["first"]
        yield* client.ask(id, "first")
        for (let at = lane; at < AIMED; at += 3) {
          yield* until(id, ({ blockers }) => blockers.every(({ kind }) => kind === "nothing-to-free"))
          const text = at % 5 === 0 ? `mcp: quick echo {"text":"${at}"}` : `message ${at}`
          const unloading = yield* Effect.forkChild(Effect.ignore(torpor.unload({ thread: id })))
          // Every other message is aimed at the probe, and the rest at the close.
          const isClosing = Effect.map(
            torpor.read({ thread: id, turns: 1 }),
            ({ events }) => events.findLast((_) => _.type === "state")?.state !== "idle",
          )
          if (at % 2 === 0) yield* Effect.sleep(yield* Random.nextBetween(0, 50))
          else
            yield* Effect.raceFirst(
              Effect.repeat(isClosing, { until: (is) => is, schedule: Schedule.spaced(2) }),
              Fiber.await(unloading),
            )
          const reply = yield* client.ask(id, text)
          expect(reply).toContain(at % 5 === 0 ? `echo: ${at}` : text)
          yield* Fiber.join(unloading)
          said.push(text)
          expect([yield* model.runs(text), (yield* model.asked(text)).userTexts]).toEqual([1, said])
        }
        receipts.push(...(yield* torpor.receipts({ thread: id })))
      })
      yield* Effect.forEach([0, 1, 2], converse, { concurrency: "unbounded" })

      if (process.env.TORPOR_AIMED_MESSAGES) console.log(`${receipts.length} unloads`)
      expect(receipts).toMatchObject(Arr.replicate({ complete: true }, receipts.length))
      expect(client.frames.filter(({ method, error }) => error || method === "thread/closed")).toEqual([])
    }),
  120_000 + AIMED * 1000,
)
