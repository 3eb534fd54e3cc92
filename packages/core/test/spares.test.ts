import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { advance, aHost, reasonOf, settle } from "./given.ts"

const config = (spares: number, budget: string | null = null) => ({
  executionConnections: { spares, idleUnload: { mode: "enforce" as const } },
  memory: { budget },
})

/** One thread has been unloaded, so a spare waits for it. Each agent holds 100 bytes. */
const aSpare = Effect.gen(function* () {
  const world = yield* TestHost.makeWorld({ process: { memoryBytes: 100 } })
  const given = yield* aHost({}, { world, config: config(1) })
  const chat = yield* given.unloadedThread()
  const pids = Effect.andThen(settle, given.host.list({})).pipe(
    Effect.map(({ hosts }) => hosts[0].spares.flatMap((_) => _.pids)),
  )
  return { ...given, chat, pids, pid: (yield* pids)[0] }
})

describe("a spare", () => {
  it.effect("does not exist by default, so that unloaded means that nothing is left", () =>
    Effect.gen(function* () {
      const { host, unloadedThread } = yield* aHost()
      yield* unloadedThread()
      expect((yield* host.list({})).totals.processes).toBe(0)
    }),
  )

  it.effect("belongs to no thread, and is counted all the same", () =>
    Effect.gen(function* () {
      const { host, chat, pids } = yield* aSpare
      expect(yield* pids).toHaveLength(1)
      expect(yield* chat.view).toMatchObject({ state: "unloaded", pids: [] })
      expect((yield* host.list({})).totals).toEqual({ threads: 1, connections: 0, processes: 1, memoryBytes: 100 })
    }),
  )

  it.effect("is bound at the next wake, closes with a receipt, and is replaced", () =>
    Effect.gen(function* () {
      const { host, chat, pid, pids, machine } = yield* aSpare
      yield* chat.ask("back")
      expect(yield* chat.view).toMatchObject({ pids: [pid] })
      expect(yield* chat.heard).toEqual(["hello", "back"])

      yield* advance(2000)
      expect(yield* host.unload({ thread: chat.thread })).toMatchObject({ complete: true })
      expect(machine.processes.has(pid)).toBe(false)
      expect(yield* pids).toHaveLength(1)
    }),
  )

  it.effect("goes through the same verification", () =>
    Effect.gen(function* () {
      const { chat, script, pid, machine } = yield* aSpare
      script.open = (_, report) => Effect.succeed({ ...report, nativeSessionId: "another" })
      expect((yield* reasonOf(chat.ask("back")))._tag).toBe("Refused")
      expect(machine.processes.has(pid)).toBe(false)
    }),
  )

  it.effect.each(["environment", "settings", "life"])(
    "is passed over when its %s is not what a cold start would have",
    (what) =>
      Effect.gen(function* () {
        const { chat, pid, machine } = yield* aSpare
        if (what === "life") machine.exit(pid)
        yield* chat.ask(
          "back",
          what === "environment"
            ? { env: { PATH: "/new" } }
            : what === "settings"
              ? { settings: { model: "big" } }
              : {},
        )
        expect((yield* chat.view).pids).not.toContain(pid)
      }),
  )

  it.effect("goes before any connection when the budget is tight", () =>
    Effect.gen(function* () {
      const { idleThread, configure, pids } = yield* aSpare
      const other = yield* idleThread("other", { settings: { model: "big" } })
      yield* configure(config(1, "150B"))
      yield* advance(1000)
      expect([yield* pids, yield* other.state]).toEqual([[], "idle"])
    }),
  )

  it.effect.each(["pressure", "expiry", "a lower setting", "stop"])("ends on %s", (cause) =>
    Effect.gen(function* () {
      const { host, world, configure, pid, machine, idleThread } = yield* aSpare
      if (cause === "pressure") world.pressure = 0.55
      if (cause === "pressure") yield* idleThread("other", { settings: { model: "big" } })
      if (cause === "expiry") yield* advance("30 minutes")
      if (cause === "a lower setting") yield* configure(config(0))
      if (cause === "stop") yield* host.stop({})
      expect(machine.processes.has(pid)).toBe(false)
    }),
  )
})
