import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as TestClock from "effect/testing/TestClock"
import { Pressure, PressureMonitor } from "../src/index.ts"
import { makeMachine, rssAt, settle } from "./Machine.ts"

const noCooldown = { defaults: { cooldownMs: 0 } }

describe("scheduling", () => {
  it.effect("checks after a tool that succeeds, fails or dies, and leaves its outcome alone", () =>
    Effect.gen(function* () {
      const { context, counts } = yield* makeMachine()
      const outcomes: Array<Exit.Exit<number, string>> = [Exit.succeed(1), Exit.fail("no"), Exit.die("bug")]
      for (const outcome of outcomes) {
        expect(yield* PressureMonitor.checkAfter(outcome).pipe(Effect.provide(context), Effect.exit)).toEqual(outcome)
        yield* settle
      }
      expect(counts.checks).toBe(3)
    }),
  )

  it.effect("checks after a tool that is interrupted", () =>
    Effect.gen(function* () {
      const { context, counts } = yield* makeMachine()
      const tool = yield* PressureMonitor.checkAfter(Effect.never).pipe(Effect.provide(context), Effect.forkChild)
      yield* settle
      expect(counts.checks).toBe(0)
      yield* Fiber.interrupt(tool)
      yield* settle
      expect(counts.checks).toBe(1)
    }),
  )

  it.effect("makes one check of a batch of tools that end in the same turn", () =>
    Effect.gen(function* () {
      const { context, counts } = yield* makeMachine()
      const tool = PressureMonitor.checkAfter(Effect.void).pipe(Effect.provide(context))
      yield* Effect.replicateEffect(tool, 20, { concurrency: "unbounded" })
      yield* settle
      expect(counts.checks).toBe(1)
    }),
  )

  it.effect("never checks unasked", () =>
    Effect.gen(function* () {
      const { counts, checkAt } = yield* makeMachine()
      yield* checkAt("critical")
      yield* TestClock.adjust("1 day")
      expect(counts.checks).toBe(1)
    }),
  )

  it.effect("lets the caller go before the clean-up starts, and ends the clean-up with its own scope", () =>
    Effect.gen(function* () {
      const story: Array<string> = []
      const note = (line: string) => Effect.sync(() => void story.push(line))
      yield* Effect.gen(function* () {
        const { monitor, readings } = yield* makeMachine()
        const endless = Effect.andThen(note("step began"), Effect.never)
        yield* monitor.onPressure("soft", Effect.ensuring(endless, note("step ended")))
        readings.rss = rssAt.soft
        yield* Effect.andThen(monitor.scheduleCheck, note("caller returned"))
        yield* settle
      }).pipe(Effect.scoped)
      expect(story).toEqual(["caller returned", "step began", "step ended"])
    }),
  )
})

describe("the level", () => {
  it.effect.each([
    [499, "normal"],
    [500, "soft"],
    [649, "soft"],
    [650, "hard"],
    [799, "hard"],
    [800, "critical"],
  ] as const)("is the same for RSS and for the heap at %j", ([used, level]) =>
    Effect.gen(function* () {
      const { monitor, readings } = yield* makeMachine()
      Object.assign(readings, { rss: used, heap: 1 })
      expect(yield* monitor.level).toBe(level)
      Object.assign(readings, { rss: 1, heap: used })
      expect(yield* monitor.level).toBe(level)
    }),
  )

  it.effect("follows the fuller gauge", () =>
    Effect.gen(function* () {
      const { monitor, readings } = yield* makeMachine()
      Object.assign(readings, { rss: 500, heap: 80, heapLimit: 100 })
      expect(yield* monitor.level).toBe("critical")
    }),
  )

  it.effect("is unknown when a gauge is unreadable or has no limit, and nothing is cleaned", () =>
    Effect.gen(function* () {
      const { monitor, readings, checkAt, cleanUps } = yield* makeMachine()
      readings.unreadable = true
      yield* checkAt("critical")
      expect(yield* monitor.level).toBe("unknown")
      expect(cleanUps()).toEqual([])
      Object.assign(readings, { unreadable: false, rss: 1, heapLimit: 0 })
      expect(yield* monitor.level).toBe("unknown")
    }),
  )

  it.effect("still acts on the heap when RSS is unreadable", () =>
    Effect.gen(function* () {
      const { readings, checkAt, events } = yield* makeMachine()
      Object.assign(readings, { unreadable: true, heap: 900 })
      yield* checkAt("normal")
      expect(events).toEqual([{ _tag: "memory-cleanup-completed", tier: "critical", freedBytes: undefined }])
    }),
  )
})

describe("steps", () => {
  it.effect("run at their tier and above, weakest first", () =>
    Effect.gen(function* () {
      const { monitor, checkAt } = yield* makeMachine()
      const ran: Array<string> = []
      for (const tier of Pressure.tiers.toReversed()) {
        const step = Effect.sync(() => ran.push(tier))
        yield* monitor.onPressure(tier, step)
      }
      const stepsAt = (level: keyof typeof rssAt) => Effect.map(checkAt(level), () => ran.splice(0))
      expect(yield* stepsAt("normal")).toEqual([])
      expect(yield* stepsAt("soft")).toEqual(["soft"])
      expect(yield* stepsAt("hard")).toEqual(["soft", "hard"])
      expect(yield* stepsAt("critical")).toEqual(["soft", "hard", "critical"])
    }),
  )

  it.effect("last as long as the scope that registered them", () =>
    Effect.gen(function* () {
      const { monitor, checkAt } = yield* makeMachine()
      let runs = 0
      const step = Effect.sync(() => runs++)
      yield* Effect.scoped(Effect.andThen(monitor.onPressure("soft", step), checkAt("soft")))
      yield* checkAt("critical")
      expect(runs).toBe(1)
    }),
  )

  it.effect("end in a garbage collection only under critical pressure, and only if that is enabled", () =>
    Effect.gen(function* () {
      const plain = yield* makeMachine()
      yield* plain.checkAt("critical")
      expect(plain.counts.collections).toBe(0)

      const enabled = yield* makeMachine({ defaults: { explicitGc: true } })
      yield* enabled.checkAt("hard")
      expect(enabled.counts.collections).toBe(0)
      yield* enabled.checkAt("critical")
      expect(enabled.counts.collections).toBe(1)
    }),
  )
})

describe("cooldown and queue", () => {
  it.effect("repeats a clean-up five seconds after the last one began, and no sooner", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, cleanUps } = yield* makeMachine()
      yield* Effect.scoped(
        Effect.gen(function* () {
          yield* monitor.onPressure("soft", Effect.sleep("1 second"))
          yield* checkAt("soft")
        }),
      )
      yield* TestClock.adjust(4999)
      yield* settle
      yield* checkAt("soft")
      expect(cleanUps()).toEqual(["soft"])
      yield* TestClock.adjust(1)
      yield* checkAt("soft")
      expect(cleanUps()).toEqual(["soft", "soft"])
    }),
  )

  it.effect("lets only a stronger clean-up bypass the cooldown, even after a return to normal", () =>
    Effect.gen(function* () {
      const { checkAt, cleanUps } = yield* makeMachine()
      for (const level of ["soft", "hard", "normal", "soft", "hard", "critical"] as const) yield* checkAt(level)
      expect(cleanUps()).toEqual(["soft", "hard", "critical"])
    }),
  )

  it.effect("queues only the strongest request behind a running clean-up", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, cleanUps } = yield* makeMachine(noCooldown)
      const gate = yield* Latch.make()
      let started = 0
      const step = Effect.suspend(() => Effect.as(gate.await, started++))
      yield* monitor.onPressure("soft", step)
      for (const level of ["soft", "soft", "hard", "critical", "hard"] as const) yield* checkAt(level)
      expect(started).toBe(1)
      yield* Effect.andThen(gate.open, settle)
      expect(cleanUps()).toEqual(["soft", "critical"])
    }),
  )

  it.effect("backs off from critical clean-ups that achieve nothing, until pressure drops", () =>
    Effect.gen(function* () {
      const { checkAt, cleanUps } = yield* makeMachine()
      const secondsToNext = Effect.gen(function* () {
        const before = cleanUps().length
        for (let seconds = 5; ; seconds += 5) {
          yield* Effect.andThen(TestClock.adjust("5 seconds"), checkAt("critical"))
          if (cleanUps().length > before) return seconds
        }
      })
      yield* checkAt("critical")
      expect(yield* Effect.replicateEffect(secondsToNext, 9)).toEqual([5, 5, 10, 20, 40, 80, 160, 320, 320])
      yield* checkAt("normal")
      expect(yield* secondsToNext).toBe(5)
    }),
  )
})

describe("diagnostics", () => {
  it.effect("measures the change in RSS on the turn after the steps", () =>
    Effect.gen(function* () {
      const { monitor, readings, checkAt, events } = yield* makeMachine()
      const freeLater = Effect.sync(() => setImmediate(() => (readings.rss -= 40)))
      yield* monitor.onPressure("soft", freeLater)
      yield* checkAt("soft")
      expect(events).toEqual([{ _tag: "memory-cleanup-completed", tier: "soft", freedBytes: 40 }])
    }),
  )

  it.effect("calls clean-ups that free under 1% ineffective, never failed, at growing intervals", () =>
    Effect.gen(function* () {
      const { monitor, readings, checkAt, streaks } = yield* makeMachine(noCooldown)
      const freeAlmostOnePercent = Effect.sync(() => (readings.rss -= 4))
      yield* monitor.onPressure("soft", freeAlmostOnePercent)
      yield* Effect.replicateEffect(checkAt("soft"), 41)
      expect(streaks("memory-cleanup-ineffective")).toEqual([3, 10, 20, 40])
      expect(streaks("memory-cleanup-failed")).toEqual([])
    }),
  )

  it.effect("starts that count again after a clean-up that frees 1%", () =>
    Effect.gen(function* () {
      const { monitor, readings, checkAt, streaks } = yield* makeMachine(noCooldown)
      const freed = [0, 0, 5, 0, 0]
      const step = Effect.sync(() => (readings.rss -= freed.shift() ?? 0))
      yield* monitor.onPressure("soft", step)
      yield* Effect.replicateEffect(checkAt("soft"), 5)
      expect(streaks("memory-cleanup-ineffective")).toEqual([])
      yield* checkAt("soft")
      expect(streaks("memory-cleanup-ineffective")).toEqual([3])
    }),
  )

  it.effect("reports the third failure in a row, and runs the other steps all the same", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, events } = yield* makeMachine(noCooldown)
      const outcomes: Array<Effect.Effect<void, string>> = [
        Effect.die("a"),
        Effect.fail("b"),
        Effect.void,
        Effect.die("c"),
        Effect.die("d"),
      ]
      const flaky = Effect.suspend(() => outcomes.shift() ?? Effect.fail("e"))
      let others = 0
      const other = Effect.sync(() => others++)
      yield* monitor.onPressure("soft", flaky)
      yield* monitor.onPressure("soft", other)
      yield* Effect.replicateEffect(checkAt("soft"), 6)
      const failures = events.filter((event) => event._tag === "memory-cleanup-failed")
      expect(failures.map(({ consecutive, cause }) => [consecutive, Cause.squash(cause)])).toEqual([[3, "e"]])
      expect(others).toBe(6)
    }),
  )

  it.effect("is not disturbed by a listener that throws or hangs", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, cleanUps, streaks } = yield* makeMachine(noCooldown)
      let heard = 0
      yield* monitor.onEvent(() => Effect.never)
      yield* monitor.onEvent((): Effect.Effect<void> => {
        throw new Error(`listener bug ${++heard}`)
      })
      yield* Effect.replicateEffect(checkAt("soft"), 100)
      expect(cleanUps()).toHaveLength(100)
      expect(heard).toBeGreaterThan(100)
      expect(streaks("memory-cleanup-failed")).toEqual([])
    }),
  )
})

describe("a reset", () => {
  it.effect("forgets the failures and the cooldown", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, streaks } = yield* makeMachine()
      yield* monitor.onPressure("soft", Effect.fail("no"))
      yield* Effect.forEach(["hard", "critical"] as const, (tier) => checkAt(tier))
      yield* monitor.reset
      yield* Effect.forEach(["soft", "hard"] as const, (tier) => checkAt(tier))
      expect(streaks("memory-cleanup-failed")).toEqual([])
      yield* checkAt("critical")
      expect(streaks("memory-cleanup-failed")).toEqual([3])
    }),
  )

  it.effect("drops the waiting clean-up and the rest of the running one", () =>
    Effect.gen(function* () {
      const { monitor, checkAt, cleanUps } = yield* makeMachine()
      const gate = yield* Latch.make()
      let hardSteps = 0
      const hardStep = Effect.sync(() => hardSteps++)
      yield* monitor.onPressure("soft", gate.await)
      yield* monitor.onPressure("hard", hardStep)
      yield* checkAt("hard")
      yield* checkAt("critical")
      yield* monitor.reset
      yield* checkAt("soft")
      yield* Effect.andThen(gate.open, settle)
      expect(hardSteps).toBe(0)
      expect(cleanUps()).toEqual(["soft"])
    }),
  )
})
