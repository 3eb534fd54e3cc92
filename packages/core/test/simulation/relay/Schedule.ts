import * as Arbitrary from "effect/Arbitrary"
import { below, weighted } from "../Schedule.ts"

/** What can happen, and how often. */
const weights = {
  wait: 16,
  newSession: 5,
  prompt: 16,
  cancel: 2,
  sessionRequest: 4,
  list: 4,
  logIn: 2,
  close: 2,
  load: 3,
  answer: 3,
  unload: 4,
  finishTurn: 4,
  agentDies: 2,
  slow: 6,
  misbehave: 4,
  behave: 2,
  vanish: 1,
}
export type Op = keyof typeof weights

/** `n` picks the variant of the op. `turns` is how many turns of the event loop pass before the next step. */
const step = Arbitrary.all({ op: weighted(weights), session: below(3), n: below(12), turns: below(12) })

export const schedule = Arbitrary.array(step, { maxLength: 60 })

export type Step = (typeof step)["~A"] extends (_: never) => infer A ? A : never
