import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import * as Timers from "../src/dialects/acp/Timers.ts"

const timers = Effect.gen(function* () {
  const made = yield* Timers.make({ create: "create", remove: "remove", wake: "wake", restored: true }, [], "UTC")
  const ran = (name: string, rawOutput: string, replayed = false) =>
    made.observe(
      { name, title: name, input: {}, started: true, turn: 0 },
      { sessionUpdate: "tool_call_update", status: "completed", rawOutput },
      replayed,
    )
  return { ...made, ran, pending: Effect.map(made.probe, ({ length }) => length) }
})

describe("timers that are inferred from tool calls", () => {
  it.effect("a recurring job stays until it is deleted", () =>
    Effect.gen(function* () {
      const { ran, pending } = yield* timers
      ran("create", "Scheduled recurring job ab12 (Every hour). Next run: soon.")
      yield* TestClock.adjust("10 days")
      expect(yield* pending).toBe(1)

      ran("remove", "Cancelled job ab12.")
      expect(yield* pending).toBe(0)
    }),
  )

  it.effect("a single run stays until the agent has had time to fire it, even after the machine slept", () =>
    Effect.gen(function* () {
      const { ran, pending } = yield* timers
      ran("create", "Scheduled one-shot task cd34 (30 0 * * *).")
      yield* TestClock.adjust("29 minutes")
      expect(yield* pending).toBe(1)

      yield* TestClock.adjust("5 hours")
      expect(yield* pending).toBe(1)
      yield* TestClock.adjust("10 seconds")
      expect(yield* pending).toBe(0)
    }),
  )

  it.effect("a wake-up that fell due during a turn gets its time after that turn", () =>
    Effect.gen(function* () {
      const { ran, pending, turnEnded } = yield* timers
      ran("wake", "Next wakeup scheduled for 00:01:00 (in 60s).")
      yield* TestClock.adjust("61 seconds")
      yield* pending
      yield* TestClock.adjust("1 minute")
      turnEnded()

      expect(yield* pending).toBe(1)
      yield* TestClock.adjust("10 seconds")
      expect(yield* pending).toBe(0)
    }),
  )

  it.effect("a job whose result is not understood stays for good", () =>
    Effect.gen(function* () {
      const { ran, pending } = yield* timers
      ran("create", "All set!")
      yield* TestClock.adjust("400 days")
      yield* pending
      yield* TestClock.adjust("1 hour")
      expect(yield* pending).toBe(1)
    }),
  )

  it.effect("a replayed history brings back recurring jobs only", () =>
    Effect.gen(function* () {
      const { ran, lasting } = yield* timers
      ran("create", "Scheduled recurring job ab12 (0 * * * *).", true)
      ran("create", "Scheduled one-shot task cd34 (30 0 * * *).", true)
      ran("wake", "Next wakeup scheduled for 00:01:00 (in 60s).", true)
      expect(lasting().map(({ id }) => id)).toEqual(["ab12"])
    }),
  )
})
