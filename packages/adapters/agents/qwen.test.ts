import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Adapter, Evidence, Spare } from "@torpor/core/adapter/Adapter"
import * as Terminal from "../../cli/test/Terminal.ts"
import * as Acp from "../src/dialects/acp/Acp.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import { finish, hasNoJob, kinds, ownTurns, tool, UNTIL_FINISH } from "./acp-fixture.ts"
import { bins } from "./support.ts"

const qwen = (options: Partial<LiveHost.Options> = {}) => LiveHost.make({ agent: "qwen-code", bins, ...options })

const all = { approve: "all" } as const

describe("Qwen Code", () => {
  it.live("is unloaded and resumed by `torpor send` under the default allowlist", () =>
    Effect.gen(function* () {
      const config = { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 100 } } } as const
      const { ok, until, json } = yield* Terminal.make({ agent: "qwen-code", bins, config })
      yield* ok("send", "--agent", "qwen-code", "first")

      expect((yield* until("work", ({ state }) => state === "unloaded")).pids).toEqual([])
      expect(yield* json("receipts", "work")).toMatchObject([{ reason: "timeout", complete: true }])
      expect(yield* ok("send", "recall")).toContain(`Earlier you said: ["first"]`)
    }),
  )

  it.live("runs in one process, where its launcher would start two", () =>
    Effect.gen(function* () {
      const { start, pids } = yield* qwen()
      const chat = yield* start()
      const reply = yield* chat.ask("run: echo cache=$NODE_COMPILE_CACHE.", all)
      expect(reply).toContain("): cache=.")
      yield* LiveHost.eventually(pids, ({ length }) => length === 1)
    }),
  )

  it.live("stays for a subagent, which has no process, and records the turn that follows it", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.prompt === "errand" ? Deferred.await(reply) : MockModel.steered(_))
      const { start, model } = yield* qwen({ script })
      const chat = yield* start()
      yield* chat.ask(tool("agent", { description: "Errand", prompt: "errand", subagent_type: "general-purpose" }), all)
      yield* model.asked("errand")
      expect(kinds(yield* chat.until(({ blockers }) => blockers.length < 2))).toEqual(["subagent"])

      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* chat.unload
      expect(ownTurns(yield* chat.events)).toHaveLength(1)
    }),
  )

  it.live("refuses the close itself when the probe has missed a wake-up", () =>
    Effect.gen(function* () {
      const real = Acp.make({ name: "qwen-code", command: ["qwen", "--acp"], proven: true })
      const blind: Adapter = {
        ...real,
        launch: (launch) => Effect.map(real.launch(launch), (_) => ({ ..._, probe: Effect.succeed([]) })),
      }
      const { host, start } = yield* qwen({ agent: blind })
      const chat = yield* start()
      yield* chat.ask(tool("loop_wakeup", { delaySeconds: 600, prompt: "tick" }), all)
      yield* chat.until(hasNoJob)

      const { reason } = yield* Effect.flip(host.unload({ thread: chat.thread }))

      expect(reason).toMatchObject({ blockers: [{ kind: "close-refused", detail: "Qwen Code is busy" }] })
      expect(yield* chat.ask("still here")).toBe("You said: still here")
    }),
  )

  it.live("takes a session back in the same process when a close that it had agreed to is called off", () =>
    Effect.gen(function* () {
      const real = Acp.make({ name: "qwen-code", command: ["qwen", "--acp"], proven: true })
      // Two threads are made a group by hand: one lets go, and then the other objects.
      const released = yield* Deferred.make<void>()
      const objection = Effect.as(Deferred.await(released), [{ kind: "tool" as const, detail: "No" }])
      const transports: Array<Evidence> = []
      const program: Spare = {
        fits: () => Effect.succeed(true),
        dismiss: Effect.suspend(() => Effect.all(transports, { discard: true })),
        bind: (launch) =>
          Effect.map(real.launch(launch), (_) => {
            const isFirst = transports.push(_.close.transport) === 1
            return {
              ..._,
              release: isFirst ? Effect.tap(_.release!, Deferred.succeed(released, undefined)) : objection,
            }
          }),
      }
      const shared = { start: () => Effect.succeed(program), lingerMs: () => 0 }
      const grouped: Adapter = {
        ...real,
        shared: { program: shared, isGroup: true, mayBeSpare: Effect.succeed(false) },
      }
      const { host, start, model } = yield* qwen({ agent: grouped })
      const [chat, other] = [yield* start({ settings: { model: "mock-b(openai)" } }), yield* start()]
      yield* Effect.andThen(chat.ask("first"), other.ask("hello"))

      expect((yield* Effect.flip(host.unload({ thread: chat.thread }))).reason._tag).toBe("Blocked")

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
      expect([(yield* chat.view).generation, (yield* model.asked("recall")).model]).toEqual([1, "mock-b"])
    }),
  )

  it.live("stays for a monitor and a cron job, which are no holds, and for a wake-up", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* qwen()
      const chat = yield* start()
      yield* chat.ask(tool("monitor", { command: UNTIL_FINISH, description: "Watch" }), all)
      expect(new Set(kinds(yield* chat.view))).toEqual(new Set(["background-task", "job"]))
      finish(sandbox.cwd)
      yield* chat.until(({ blockers }) => blockers.length === 0)

      const created = yield* chat.ask(tool("cron_create", { cron: "0 0 1 * *", prompt: "tick" }), all)
      expect(kinds(yield* chat.until(hasNoJob))).toEqual(["timer"])
      yield* chat.ask(tool("cron_delete", { id: /job (\w+)/.exec(created)![1] }), all)
      yield* chat.until(({ blockers }) => blockers.length === 0)

      yield* chat.ask(tool("loop_wakeup", { delaySeconds: 600, prompt: "tick" }), all)
      expect(kinds(yield* chat.until(hasNoJob))).toEqual(["timer"])
    }),
  )

  it.live("is followed through /clear, with or without a turn after it", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* qwen()).start()
      for (const text of ["A", "/clear", "B"]) yield* chat.ask(text)
      yield* chat.unload
      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["B"]`)

      yield* chat.ask("/clear")
      yield* chat.unload
      expect(yield* chat.ask("recall")).toBe("Earlier you said: []")
    }),
  )

  it.live("keeps a model that was picked with its own command", () =>
    Effect.gen(function* () {
      const { start, model } = yield* qwen()
      const chat = yield* start()
      yield* chat.ask("hello")
      yield* chat.ask("/model mock-b")
      expect((yield* chat.view).accepted.model).toBe("mock-b(openai)")
      yield* chat.unload

      yield* chat.ask("after")
      expect((yield* model.asked("after")).model).toBe("mock-b")
    }),
  )
})
