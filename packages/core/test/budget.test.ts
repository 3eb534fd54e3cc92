import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { type Config, Event } from "@torpor/core"
import { advance, aHost, config, honest, settle } from "./given.ts"

const MiB = 2 ** 20

/** Each agent holds 100 MiB. The threads are a second apart, the oldest first, and the budget comes after them. */
const threads = Effect.fnUntraced(function* (names: string, mode: Config.Mode = "enforce") {
  const world = yield* TestHost.makeWorld({ process: { memoryBytes: 100 * MiB } })
  const settings = { mode, maxIdleConnections: 100 }
  const given = yield* aHost(settings, { world })
  const all = yield* Effect.forEach(names.split(" "), (name) => Effect.tap(given.idleThread(name), advance(1000)))
  return {
    ...given,
    all,
    states: Effect.forEach(all, ({ state }) => state),
    budget: Effect.map(given.host.inspect({ threads: [] }), (_) => _.host.budget),
    setBudget: (budget: string) => Effect.andThen(given.configure(config(settings, budget)), advance(1000)),
  }
})

describe("the memory budget", () => {
  it.effect("unloads the oldest safe connections until the rest fit, each with a receipt", () =>
    Effect.gen(function* () {
      const { all, states, setBudget, budget } = yield* threads("a b c d")
      yield* setBudget("250MiB")

      expect(yield* states).toEqual(["unloaded", "unloaded", "idle", "idle"])
      expect(yield* all[0].receipts).toMatchObject([{ reason: "budget", complete: true }])
      expect(yield* budget).toEqual({ limitBytes: 250 * MiB, usedBytes: 200 * MiB, overBecause: null })
    }),
  )

  it.effect("spares the thread that was used last, for a minute", () =>
    Effect.gen(function* () {
      const { states, setBudget, budget } = yield* threads("a b")
      yield* setBudget("50MiB")
      yield* advance(55_000)
      expect(yield* states).toEqual(["unloaded", "idle"])
      expect((yield* budget)?.overBecause).toBe("nothing safe is left to unload: b (in use)")

      yield* advance(5000)
      expect(yield* states).toEqual(["unloaded", "unloaded"])
    }),
  )

  it.effect("may be a share of the effective limit", () =>
    Effect.gen(function* () {
      const { setBudget, budget } = yield* threads("a")
      yield* setBudget("50%")
      expect((yield* budget)?.limitBytes).toBe(TestHost.MEMORY_LIMIT / 2)
    }),
  )

  it.effect("counts the whole tree, helpers included", () =>
    Effect.gen(function* () {
      const { all, states, setBudget } = yield* threads("a b")
      all[1].connection.startHelper({ memoryBytes: 100 * MiB })
      yield* setBudget("250MiB")
      expect(yield* states).toEqual(["unloaded", "idle"])
    }),
  )

  it.effect("measures again as it goes, since shared pages shift to the survivors", () =>
    Effect.gen(function* () {
      const { states, setBudget, script, machine } = yield* threads("a b c")
      script.transport = (connection) =>
        Effect.map(honest.transport(connection), () => {
          for (const [pid, process] of machine.processes)
            machine.processes.set(pid, { ...process, memoryBytes: 140 * MiB })
        })
      yield* setBudget("250MiB")
      expect(yield* states).toEqual(["unloaded", "unloaded", "idle"])
    }),
  )

  it.effect("makes room before a load", () =>
    Effect.gen(function* () {
      const { all, setBudget, script, idleThread } = yield* threads("a b")
      yield* setBudget("250MiB")
      let atLaunch = 0
      script.open = (connection, report) =>
        Effect.map(Effect.orDie(all[0].receipts), (receipts) => ((atLaunch = receipts.length), report))

      yield* idleThread("c")
      expect(atLaunch).toBe(1)
    }),
  )

  it.effect("touches no blocked connection, refuses no message, and says why it is over", () =>
    Effect.gen(function* () {
      const { host, all, states, setBudget, budget, gate, newThread } = yield* threads("a b")
      all[0].connection.setWork({ kind: "background-task", detail: "npm run dev" })
      yield* host.pin({ thread: "b", pinned: true })
      yield* setBudget("50MiB")
      const reply = gate("reply")
      const c = yield* newThread("c")
      yield* c.send("hello")
      yield* advance(5000)

      expect([...(yield* states), yield* c.state]).toEqual(["idle", "idle", "busy"])
      expect((yield* budget)?.overBecause).toBe(
        "nothing safe is left to unload: a (background-task), b (pinned), c (turn)",
      )

      yield* reply
      all[0].connection.setWork()
      yield* advance(61_000)
      expect([...(yield* states), yield* c.state]).toEqual(["unloaded", "idle", "unloaded"])
    }),
  )

  it.effect("is checked after a tool call, while the turn goes on", () =>
    Effect.gen(function* () {
      const { all, states, setBudget, script } = yield* threads("a b")
      yield* setBudget("250MiB")
      script.reply = () => Effect.void
      yield* all[1].send("build it")
      yield* advance(5000)

      all[1].connection.startJob({ memoryBytes: 100 * MiB })
      all[1].connection.emit({ _tag: "Update", update: { sessionUpdate: "tool_call_update", status: "completed" } })
      yield* advance(1000)
      expect(yield* states).toEqual(["unloaded", "busy"])
    }),
  )

  it.effect("in observe mode reports what it would have unloaded", () =>
    Effect.gen(function* () {
      const { all, setBudget, budget } = yield* threads("a b c", "observe")
      yield* setBudget("150MiB")
      yield* advance(60_000)

      const views = yield* Effect.forEach(all, ({ view }) => view)
      expect(views.map(({ state, candidate }) => [state, candidate])).toEqual([
        ["idle", "budget"],
        ["idle", "budget"],
        ["idle", null],
      ])
      expect((yield* budget)?.overBecause).toBe("the mode is observe")
    }),
  )

  it.effect("does nothing while the mode is off", () =>
    Effect.gen(function* () {
      const { states, setBudget, budget } = yield* threads("a b", "off")
      yield* setBudget("1MiB")
      expect(yield* states).toEqual(["idle", "idle"])
      expect((yield* budget)?.overBecause).toBe("the mode is off")
    }),
  )
})

describe("pressure in the host itself", () => {
  it.effect("unloads nothing, and has a thread save the output that it holds, losing none", () =>
    Effect.gen(function* () {
      const { host, all, states, world, script } = yield* threads("a b")
      const { connection, send } = all[1]
      script.reply = () => Effect.void
      const { thread, after } = yield* send("go")
      world.pressure = 0.9

      connection.emit({ _tag: "Update", update: { sessionUpdate: "tool_call_update", status: "completed" } })
      connection.say("held in memory")
      yield* settle

      expect((yield* world.store.events(thread, after, 1e6)).map(Event.replyText).join("")).toBe("held in memory")
      expect((yield* host.inspect({ threads: [] })).host.pressure).toBe("critical")
      yield* advance(60_000)
      expect(yield* states).toEqual(["idle", "busy"])
    }),
  )
})
