import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"

/** What can happen, and how often. */
const weights = {
  wait: 8,
  send: 8,
  retry: 2,
  read: 1,
  set: 1,
  cancel: 1,
  pin: 1,
  unload: 3,
  recover: 2,
  attach: 1,
  configure: 1,
  pressure: 1,
  finishTurn: 2,
  ownTurn: 1,
  work: 2,
  job: 1,
  helper: 1,
  bystander: 1,
  lateCallback: 2,
  agentDies: 1,
  loseHistory: 1,
  slow: 2,
  misbehave: 3,
  behave: 1,
  diskFull: 1,
  writeFails: 1,
  hostDies: 1,
  hostDiesAtWrite: 1,
}
export type Op = keyof typeof weights

const ops = Object.entries(weights).flatMap(([op, weight]) => Array<Op>(weight).fill(op as Op))

export const THREADS = 4
export const HOSTS = 2

const below = (limit: number) => Arbitrary.schema(Schema.Literals(Array.from({ length: limit }, (_, i) => i)))

/** `n` picks the variant of the op. `turns` is how many turns of the event loop pass before the next step. */
const step = Arbitrary.all({
  op: Arbitrary.map(below(ops.length), (i) => ops[i]),
  thread: Arbitrary.map(below(THREADS ** 2), (i) => THREADS - 1 - Math.floor(Math.sqrt(THREADS ** 2 - 1 - i))),
  host: below(HOSTS),
  n: below(12),
  turns: below(12),
})

export const schedule = Arbitrary.array(step, { maxLength: 60 })

export type Step = (typeof step)["~A"] extends (_: never) => infer A ? A : never

export const turnsOfTheLoop = (count: number) => Effect.replicateEffect(Effect.yieldNow, count, { discard: true })
export const pass = (ms: number) => Effect.andThen(TestClock.adjust(ms), turnsOfTheLoop(8))
