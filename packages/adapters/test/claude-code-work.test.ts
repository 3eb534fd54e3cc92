import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Kind } from "@torpor/core/model/Blocker"
import { replyText } from "@torpor/core/model/Event"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import { begin, refusal, tool } from "./claude-code.ts"

/** A host that unloads a thread as soon as it may. */
const eager = Effect.fnUntraced(function* (script?: MockModel.Script) {
  const live = yield* begin({
    script,
    config: { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 100 } } },
  })
  const { host, thread } = live
  const gate = join(live.sandbox.cwd, "gate")
  return {
    ...live,
    /** A shell command that runs until `openGate`. */
    waitAtGate: `until [ -e ${gate} ]; do sleep 0.05; done`,
    openGate: Effect.sync(() => writeFileSync(gate, "")),
    /** Shows the blocker, refuses an unload for it, and gives its detail. */
    heldBy: Effect.fnUntraced(function* (kind: Kind) {
      const { blockers } = yield* live.until(({ blockers }) => blockers.some((blocker) => blocker.kind === kind))
      expect((yield* refusal(host.unload({ thread })))._tag).toBe("Blocked")
      return blockers.find((blocker) => blocker.kind === kind)!.detail
    }),
    unloadsByItself: Effect.gen(function* () {
      yield* live.until(({ state }) => state === "unloaded")
      expect((yield* host.receipts({ thread })).at(-1)).toMatchObject({ reason: "timeout", complete: true, ended: [] })
    }),
    /** The replies of the turns that the agent began. */
    followUps: Effect.map(live.events, (events) => {
      const sent = events.flatMap((event) => (event.type === "message" ? event.turn : []))
      return events
        .flatMap((event) => (event.type === "turn" && event.state === "completed" ? event.turn : []))
        .filter((turn) => !sent.includes(turn))
        .map((turn) => events.map((event) => ("turn" in event && event.turn === turn ? replyText(event) : "")).join(""))
    }),
  }
})

const approve = "all"

describe("Claude Code's work between turns", { timeout: 90_000 }, () => {
  it.live("records the reply that follows a background shell, before it unloads", () =>
    Effect.gen(function* () {
      const live = yield* eager()
      yield* live.ask(`background: ${live.waitAtGate}`, { approve })
      expect(yield* live.heldBy("background-task")).toBe(live.waitAtGate)

      yield* live.openGate
      yield* live.unloadsByItself
      expect(yield* live.followUps).toEqual(["Noted."])
    }),
  )

  it.live("dates a background shell from its start, however late it is first probed", () =>
    Effect.gen(function* () {
      const { ask, view, events, waitAtGate, openGate } = yield* eager()
      yield* Effect.addFinalizer(() => openGate)
      yield* ask(`background: ${waitAtGate}`, { approve })
      const turnEnd = (yield* events).findLast(({ type }) => type === "turn")!.at

      expect((yield* view).blockers.find(({ kind }) => kind === "background-task")!.since).toBeLessThan(turnEnd)
    }),
  )

  it.live("stays for a monitor", () =>
    Effect.gen(function* () {
      const live = yield* eager()
      yield* live.ask(tool("Monitor", { command: live.waitAtGate, description: "the gate", timeout_ms: 60_000 }), {
        approve,
      })
      expect(yield* live.heldBy("background-task")).toBe("the gate")

      yield* live.openGate
      yield* live.unloadsByItself
    }),
  )

  it.live("stays for a subagent, answers meanwhile, and keeps the subagent's words out of the reply", () =>
    Effect.gen(function* () {
      const finding = yield* Deferred.make<MockModel.Reply>()
      const live = yield* eager((request) =>
        request.prompt === "dig" ? Deferred.await(finding) : MockModel.steered(request),
      )
      yield* live.ask(tool("Agent", { description: "research", prompt: "dig", run_in_background: true }))
      expect(yield* live.heldBy("subagent")).toBe("research")
      expect(yield* live.ask("meanwhile")).toBe("You said: meanwhile")

      yield* Deferred.succeed(finding, { text: "Found it." })
      yield* live.unloadsByItself
      expect(yield* live.followUps).toEqual(["Noted."])
      expect((yield* live.events).map(replyText)).not.toContain("Found it.")
    }),
  )

  it.live("does not approve an earlier turn's subagent by a later message's flag", () =>
    Effect.gen(function* () {
      const [errand, later] = [yield* Deferred.make<MockModel.Reply>(), yield* Deferred.make<MockModel.Reply>()]
      const live = yield* eager((request) => {
        if (request.prompt === "dig") return Deferred.await(errand)
        return request.prompt === "later" ? Deferred.await(later) : MockModel.steered(request)
      })
      yield* live.ask(tool("Agent", { description: "research", prompt: "dig", run_in_background: true }))
      yield* live.host.send({ thread: live.thread, content: "later", approve })
      const request = yield* live.model.asked("later")

      yield* Deferred.succeed(errand, MockModel.steered({ ...request, prompt: "run: touch made" }) as MockModel.Reply)

      expect(yield* live.heldBy("approval")).toContain("touch made")
      yield* live.host.unload({ thread: live.thread, force: true })
    }),
  )

  it.live("stays for an async hook", () =>
    Effect.gen(function* () {
      const live = yield* eager()
      const hooks = { Stop: [{ hooks: [{ type: "command", command: live.waitAtGate, async: true }] }] }
      writeFileSync(join(live.sandbox.home, ".claude/settings.json"), JSON.stringify({ hooks }))
      yield* live.ask("hello")
      expect(yield* live.heldBy("hook")).toBe("a Stop hook")

      yield* live.openGate
      yield* live.unloadsByItself
    }),
  )

  it.live.each([false, true])("stays for a cron job until it is deleted (durable: %s)", (durable) =>
    Effect.gen(function* () {
      const live = yield* eager()
      yield* live.ask(tool("CronCreate", { cron: "0 0 1 6 *", prompt: "tick", durable }), { approve })
      const [, id] = /cron job (\w+)/.exec(yield* live.heldBy("timer"))!

      yield* live.ask(tool("CronDelete", { id }), { approve })
      yield* live.unloadsByItself
    }),
  )

  it.live("stays for a wake-up timer until it is stopped", () =>
    Effect.gen(function* () {
      const live = yield* eager()
      yield* live.ask(tool("ScheduleWakeup", { delaySeconds: 600, reason: "to look again", prompt: "tick" }))
      expect(yield* live.heldBy("timer")).toMatch(/^wake-up/)

      yield* live.ask(tool("ScheduleWakeup", { stop: true }))
      yield* live.unloadsByItself
    }),
  )

  // Claude Code's timers fire on whole minutes, so this one takes up to two.
  it.live.runIf(process.env.TORPOR_SLOW_TESTS)(
    "lets a wake-up timer that outlasts the timeout fire once",
    () =>
      Effect.gen(function* () {
        const live = yield* eager()
        yield* live.ask(tool("ScheduleWakeup", { delaySeconds: 60, reason: "to look again", prompt: "tick" }))
        yield* live.model.asked("tick")
        yield* LiveHost.eventually(live.followUps, (replies) => replies.length > 0)

        expect(yield* live.followUps).toEqual(["You said: tick"])
        expect(yield* live.model.runs("tick")).toBe(1)
        expect((yield* live.view).generation).toBe(1)
      }),
    180_000,
  )
})
