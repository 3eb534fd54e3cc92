/** Keys that are aimed at the moment of an unload, and at that of falling asleep, each arrive once and in order. */
import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { desk, Key } from "./terminal-fixture.ts"

const ROUNDS = Number(process.env.TORPOR_RACE_ROUNDS ?? 16)
const IDLE_MS = 400

it.live(
  `${ROUNDS} messages that are typed as the tab is unloaded or falls asleep each run once`,
  () =>
    Effect.gen(function* () {
      const d = yield* desk({ idleTimeoutMs: IDLE_MS })
      const tab = yield* d.tab()
      yield* tab.say("first")
      const { id } = yield* d.thread
      const state = Effect.map(d.client.read({ thread: id, turns: 1 }), ({ events }) =>
        events.findLast((event) => event.type === "state"),
      )
      const reaches = (...states: ReadonlyArray<string>) =>
        Effect.repeat(state, { until: (event) => states.includes(event?.state ?? ""), schedule: Schedule.spaced(3) })
      /** Waits for that state, and then until a random moment in that span after it began. */
      const after = (states: ReadonlyArray<string>, from: number, to: number) =>
        Effect.flatMap(Effect.zip(reaches(...states), Random.nextBetween(from, to)), ([event, delay]) =>
          Effect.sleep(Math.max(event!.at + delay - Date.now(), 0)),
        )
      // An unload begins a timeout after the turn, and the sleep a timeout after the unload.
      const moments = [
        after(["idle", "unloading", "unloaded"], IDLE_MS - 30, IDLE_MS + 30),
        after(["unloading", "unloaded"], 0, 60),
        after(["unloaded"], IDLE_MS - 20, IDLE_MS + 60),
        after(["unloaded"], IDLE_MS - 20, IDLE_MS + 60),
      ]

      const messages = Arr.makeBy(ROUNDS, (round) => `é${round} ok`)
      for (const [round, message] of messages.entries()) {
        yield* moments[round % moments.length]!
        // With an arrow key, which is several bytes, and in several writes.
        yield* Effect.forEach([`é${round} k`, `${Key.left}o`, "\r"], tab.type)
        yield* tab.sees(`You said: ${message}`)
      }

      const { userTexts } = yield* d.model.asked(messages.at(-1)!)
      expect(userTexts).toEqual(["first", ...messages])
      expect(yield* Effect.forEach(messages, d.model.runs)).toEqual(messages.map(() => 1))
      const receipts = yield* d.client.receipts({ thread: id })
      expect(receipts.filter(({ complete, reason }) => !complete || reason !== "timeout")).toEqual([])
      expect((yield* d.thread).generation).toBeGreaterThan(ROUNDS / 2)
    }),
  120_000 + ROUNDS * 10_000,
)
