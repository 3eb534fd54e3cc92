import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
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

export const THREADS = 4
export const HOSTS = 2

export const below = (limit: number) => Arbitrary.schema(Schema.Literals(Array.from({ length: limit }, (_, i) => i)))

/** One of the keys, each as often as its weight says. */
export const weighted = <Key extends string>(weights: Record<Key, number>) => {
  const keys = Record.toEntries(weights).flatMap(([key, weight]) => Array<Key>(weight).fill(key))
  return Arbitrary.map(below(keys.length), (i) => keys[i])
}

/** `n` picks the variant of the op. `turns` is how many turns of the event loop pass before the next step. */
const step = Arbitrary.all({
  op: weighted(weights),
  thread: Arbitrary.map(below(THREADS ** 2), (i) => THREADS - 1 - Math.floor(Math.sqrt(THREADS ** 2 - 1 - i))),
  host: below(HOSTS),
  n: below(12),
  turns: below(12),
})

export const schedule = Arbitrary.array(step, { maxLength: 60 })

export type Step = (typeof step)["~A"] extends (_: never) => infer A ? A : never

export const turnsOfTheLoop = (count: number) => Effect.replicateEffect(Effect.yieldNow, count, { discard: true })
export const pass = (ms: number) => Effect.andThen(TestClock.adjust(ms), turnsOfTheLoop(8))
