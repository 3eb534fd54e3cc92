import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { kinds, ownTurns, tool } from "./acp-fixture.ts"
import { bins } from "./support.ts"

const claude = (options: Partial<LiveHost.Options> = {}) => LiveHost.make({ agent: "claude-acp", bins, ...options })

const all = { approve: "all" } as const

describe("claude-agent-acp", () => {
  it.live("stays for a cron job, also after a forced unload, until it is deleted", () =>
    Effect.gen(function* () {
      const { host, start } = yield* claude()
      const chat = yield* start()
      const created = yield* chat.ask(tool("CronCreate", { cron: "0 0 1 * *", prompt: "tick" }), all)
      yield* chat.until((view) => kinds(view).join() === "timer")

      yield* host.unload({ thread: chat.thread, force: true })
      yield* chat.ask("hello")
      yield* chat.until((view) => kinds(view).join() === "timer")

      expect(yield* chat.ask(tool("CronDelete", { id: /job (\w+)/.exec(created)![1] }), all)).toContain("Cancelled")
      yield* chat.unload
    }),
  )

  it.live("stays for a wake-up until that is called off", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* claude()).start()
      yield* chat.ask(tool("ScheduleWakeup", { delaySeconds: 600, reason: "later", prompt: "tick" }), all)
      yield* chat.until((view) => kinds(view).join() === "timer")

      yield* chat.ask(tool("ScheduleWakeup", { stop: true }), all)
      yield* chat.unload
    }),
  )

  it.live(
    "lets a timer fire once, however short the timeout, and is unloaded after it",
    () =>
      Effect.gen(function* () {
        const idleUnload = { mode: "enforce", idleTimeoutMs: 100 } as const
        const { start, model } = yield* claude({ config: { executionConnections: { idleUnload } } })
        const chat = yield* start()
        yield* chat.ask(tool("CronCreate", { cron: "* * * * *", prompt: "tick", recurring: false }), all)

        yield* model.asked("tick")
        yield* chat.until(({ state }) => state === "unloaded")

        expect([yield* model.runs("tick"), ownTurns(yield* chat.events).length]).toEqual([1, 1])
      }),
    180_000,
  )

  it.live("refuses /clear itself, and the conversation goes on", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* claude()).start()
      yield* chat.ask("A")
      expect((yield* Effect.flip(chat.ask("/clear"))).message).toContain("Start a new session")
      yield* chat.unload
      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["A"]`)
    }),
  )

  it.live("resumes after its Claude Code died under a living wrapper", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* claude()).start()
      yield* chat.ask("first")
      const { processes } = yield* chat.view

      yield* Witness.kill(processes.find(({ name, role }) => name === "claude" && role === "agent")!.pid)
      yield* chat.until(({ state }) => state === "unloaded")

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
    }),
  )

  it.live("lists its thinking levels when it is asked for one that it does not have", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* claude()).start({ settings: { thinking: "nonsense" } })
      expect((yield* Effect.flip(chat.ask("hello"))).message).toMatch(/no thinking level "nonsense", only .*medium/)
    }),
  )
})
