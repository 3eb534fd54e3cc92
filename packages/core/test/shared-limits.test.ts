import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import type { Config, Host } from "@torpor/core"
import { advance, aHost, config } from "./given.ts"

const MiB = 2 ** 20

type Settings = Partial<Config.IdleUnload> & { readonly isAlone?: boolean }

/** One host for each of the settings, with one idle thread of 100 MiB. The threads are a second apart, the oldest first. */
const hosts = Effect.fnUntraced(function* (...each: ReadonlyArray<Settings>) {
  const world = yield* TestHost.makeWorld({ process: { memoryBytes: 100 * MiB } })
  const running: Array<Host.Host["Service"]> = []
  const asked = { times: 0 }
  const all = yield* Effect.forEach(each, ({ isAlone = false, ...rest }, index) =>
    Effect.gen(function* () {
      const settings = { mode: "enforce", ...rest } as const
      const ask = (params: { weigh: boolean; hasChanged: boolean }) => {
        asked.times++
        const others = running.filter((_, other) => other !== index)
        return Effect.map(Effect.orDie(Effect.forEach(others, (host) => host.usage(params))), (usage) => usage.flat())
      }
      const given = yield* aHost(settings, { world, peers: { share: { cap: !isAlone, budget: !isAlone }, ask } })
      running.push(given.host)
      const thread = yield* Effect.tap(given.idleThread(`t${index}`), advance(1000))
      return { ...given, thread, settings }
    }),
  )
  return {
    all,
    asked,
    states: Effect.andThen(
      advance(3000),
      Effect.forEach(all, ({ thread }) => thread.state),
    ),
    setBudget: (budget: string) => Effect.forEach(all, (_) => _.configure(config(_.settings, budget))),
  }
})

const two = { maxIdleConnections: 2 }

describe("limits that several hosts share", () => {
  it.effect("the cap keeps the youngest threads of all hosts", () =>
    Effect.gen(function* () {
      const { all, states } = yield* hosts(two, two, two, two)

      expect(yield* states).toEqual(["unloaded", "unloaded", "idle", "idle"])
      expect(yield* all[0].thread.receipts).toMatchObject([{ reason: "cap", complete: true }])
    }),
  )

  it.effect("a blocked thread does not count, until its blocker is gone", () =>
    Effect.gen(function* () {
      const { all, states } = yield* hosts(two, two)
      yield* all[1].host.pin({ thread: "t1", pinned: true })
      yield* all[1].idleThread("youngest")
      expect(yield* states).toEqual(["idle", "idle"])

      yield* all[1].host.pin({ thread: "t1", pinned: false })

      expect(yield* states).toEqual(["unloaded", "idle"])
    }),
  )

  it.effect("each host keeps to its own mode, and a limit of its own counts it alone", () =>
    Effect.gen(function* () {
      const { states } = yield* hosts({ ...two, mode: "observe" }, { ...two, isAlone: true }, two, two, two)

      expect(yield* states).toEqual(["idle", "idle", "unloaded", "idle", "idle"])
    }),
  )

  it.effect("the budget takes the oldest of all hosts, and no more than it must", () =>
    Effect.gen(function* () {
      const { all, states, setBudget } = yield* hosts({}, {}, {}, {})
      yield* setBudget("250MiB")

      expect(yield* states).toEqual(["unloaded", "unloaded", "idle", "idle"])
      const { budget } = (yield* all[3].host.inspect({ threads: [] })).host
      expect(budget).toEqual({ limitBytes: 250 * MiB, usedBytes: 200 * MiB, overBecause: null })
    }),
  )

  it.effect("the budget passes over an older thread that turns out to be blocked", () =>
    Effect.gen(function* () {
      const { all, states, setBudget } = yield* hosts({}, {}, {})
      all[0].thread.connection.startJob()
      yield* setBudget("250MiB")

      expect(yield* states).toEqual(["idle", "unloaded", "idle"])
    }),
  )

  it.effect("hosts at rest ask each other nothing", () =>
    Effect.gen(function* () {
      const { asked, states, setBudget } = yield* hosts(two, two, two)
      yield* setBudget("1GiB")
      yield* states
      const before = asked.times

      yield* advance("5 minutes")

      expect(asked.times).toBe(before)
    }),
  )
})
