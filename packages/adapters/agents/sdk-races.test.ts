/** Messages that are aimed at the moment of an unload, and of falling asleep. `TORPOR_RACE_ROUNDS` sets how many. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import * as Witness from "../src/testing/Witness.ts"
import { isAsleep } from "../../cli/test/proxyDesk.ts"
import { desk } from "./sdk-fixture.ts"

const COUNT = Number(process.env.TORPOR_RACE_ROUNDS ?? 15)

/** How far the aim moves after each message, in milliseconds. */
const STEP = 20

it.live(
  `each of ${COUNT} messages arrives once, in order`,
  () =>
    Effect.gen(function* () {
      const site = yield* desk("eager")
      const program = yield* site.open()
      const texts = Array.from({ length: COUNT }, (_, index) => `message ${index}`)
      const hasAgent = Effect.map(Witness.pids(site.sandbox), (pids) => pids.length > 1 && !isAsleep(program))
      const agentsExit = Effect.repeat(hasAgent, { while: Boolean, schedule: Schedule.spaced(2) })
      // Each is due 100 ms after its start. The aim follows it: sooner after a message that came late, and later otherwise.
      const moments = [
        { start: Effect.void, isPast: Effect.map(hasAgent, (has) => !has), aim: 130, late: 0 },
        { start: agentsExit, isPast: Effect.sync(() => isAsleep(program)), aim: 130, late: 0 },
      ]

      yield* program.say("first")
      for (const [index, text] of texts.entries()) {
        const moment = moments[index % 2]
        yield* moment.start
        yield* Effect.sleep(moment.aim + (yield* Random.nextBetween(-2 * STEP, STEP)))
        const isLate = yield* moment.isPast
        expect(yield* program.say(text)).toBe(`You said: ${text}`)
        moment.aim += isLate ? -STEP : STEP / 2
        moment.late += Number(isLate)
      }

      expect((yield* site.lastRequest).userTexts).toEqual(["first", ...texts])
      expect(yield* Effect.forEach(texts, site.model.runs)).toEqual(texts.map(() => 1))
      const numbers = program.messages.filter(({ type }) => type === "result").map(({ result_index }) => result_index)
      expect(numbers).toEqual([...Array(COUNT + 1).keys()])

      yield* program.rest
      const receipts = yield* site.json("receipts", (yield* site.thread).id)
      expect(receipts.filter(({ complete }: any) => !complete)).toEqual([])
      // Every other message has waited for an unload, and so has the end.
      expect(receipts.length).toBeGreaterThan(COUNT / 2)
      const [afterExit, afterSleep] = moments.map(({ late }) => late)
      console.log(`${receipts.length} unloads. Just too late: ${afterExit} for the agent, ${afterSleep} for the host.`)
    }),
  120_000 + COUNT * 5000,
)
