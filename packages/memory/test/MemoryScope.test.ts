import * as Fs from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { FileReadCache, MemoryScope, PressureMonitor } from "../src/index.ts"
import { folderWith, makeMachine, refusal } from "./Machine.ts"

const services = Effect.all({ monitor: PressureMonitor.PressureMonitor, cache: FileReadCache.FileReadCache })

describe("the cache under pressure", () => {
  it.effect("loses records older than 60 minutes when soft, older than 30 when hard, and all when critical", () =>
    Effect.gen(function* () {
      const { cache, checkAt } = yield* makeMachine()
      const path = yield* folderWith({})
      const ages = [61, 60, 31, 30]
      for (const [index, age] of ages.entries()) {
        yield* cache.write(path(`${age}-minutes-old`), "")
        yield* TestClock.adjust(`${age - (ages[index + 1] ?? 0)} minutes`)
      }
      const sizeAt = (level: Parameters<typeof checkAt>[0]) => Effect.andThen(checkAt(level), cache.size)
      expect(yield* Effect.forEach(["normal", "soft", "hard", "critical"] as const, sizeAt)).toEqual([4, 3, 1, 0])
      expect(yield* refusal(cache.write(path("30-minutes-old"), "lost"))).toBe("evicted")
    }),
  )

  it.effect("lets a file just read be edited after pressure turns hard, unless it changed from outside", () =>
    Effect.gen(function* () {
      const { cache, checkAt, cleanUps } = yield* makeMachine()
      const path = yield* folderWith({ mine: "old", theirs: "old" })
      yield* Effect.all([cache.read(path("mine")), cache.read(path("theirs"))])
      yield* checkAt("hard")
      expect(cleanUps()).toEqual(["hard"])
      Fs.writeFileSync(path("theirs"), "new")
      yield* cache.edit(path("mine"), () => "edited")
      expect(Fs.readFileSync(path("mine"), "utf8")).toBe("edited")
      expect(yield* refusal(cache.edit(path("theirs"), () => "lost"))).toBe("changed")
    }),
  )
})

it.effect("a new session starts with an empty cache and no cooldown", () =>
  Effect.gen(function* () {
    const { cache, context, checkAt, cleanUps } = yield* makeMachine()
    yield* cache.write((yield* folderWith({}))("a"), "")
    yield* checkAt("soft")
    yield* Effect.provide(MemoryScope.newSession, context)
    expect(yield* cache.size).toBe(0)
    yield* checkAt("soft")
    expect(cleanUps()).toEqual(["soft", "soft"])
  }),
)

describe("a child scope", () => {
  it.effect("cleans its own cache, and leaves its parent's cache, steps and cooldown alone", () =>
    Effect.gen(function* () {
      const parent = yield* makeMachine()
      const child = yield* (yield* parent.child).provide(services)
      const path = yield* folderWith({ a: "", b: "" })
      yield* Effect.all([parent.cache.read(path("a")), child.cache.read(path("b"))])
      expect(yield* refusal(child.cache.write(path("a"), "lost"))).toBe("never-read")

      yield* parent.checkAt("critical", child.monitor)
      expect([yield* parent.cache.size, yield* child.cache.size]).toEqual([1, 0])

      yield* child.cache.read(path("b"))
      yield* parent.checkAt("critical")
      expect([yield* parent.cache.size, yield* child.cache.size]).toEqual([0, 1])
      expect(parent.cleanUps()).toEqual(["critical"])
    }),
  )

  it.effect("has its parent's thresholds", () =>
    Effect.gen(function* () {
      const parent = yield* makeMachine({ defaults: { soft: 0.3 } })
      const { monitor } = yield* (yield* parent.child).provide(services)
      parent.readings.rss = 300
      expect(yield* monitor.level).toBe("soft")
    }),
  )

  it.effect("holds nothing until its first use, and then keeps one monitor and one cache", () =>
    Effect.gen(function* () {
      const parent = yield* makeMachine()
      yield* Effect.gen(function* () {
        const scope = yield* Effect.scope
        const child = yield* parent.child
        expect(scope.state._tag).toBe("Empty")
        const use = child.provide(services)
        const [first, second] = yield* Effect.all([use, use], { concurrency: 2 })
        expect(scope.state._tag).toBe("Open")
        expect(second.monitor).toBe(first.monitor)
        expect(second.cache).toBe(first.cache)
      }).pipe(Effect.scoped)
    }),
  )

  it.effect("checks nothing once its scope has closed", () =>
    Effect.gen(function* () {
      const parent = yield* makeMachine()
      const used = yield* Effect.scoped(Effect.tap(parent.child, (child) => child.provide(Effect.void)))
      const unused = yield* Effect.scoped(parent.child)
      for (const child of [used, unused]) yield* parent.checkAt("critical", (yield* child.provide(services)).monitor)
      expect(parent.counts.checks).toBe(0)
    }),
  )
})
