/**
 * The conformance suite: Torpor's guarantees, checked on a real agent with a mock model. It needs no particular test
 * runner. Run the cases one at a time, on the real clock, and allow each two minutes.
 *
 * ```ts
 * for (const { name, run } of Conformance.cases(subject)) test(name, () => Effect.runPromise(run))
 * ```
 */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as Blocking from "./conformance/Blocking.ts"
import * as Resuming from "./conformance/Resuming.ts"
import type { Subject } from "./conformance/Subject.ts"
import * as Unloading from "./conformance/Unloading.ts"
import * as Twins from "./twin/Twins.ts"

export type { Claims, Subject } from "./conformance/Subject.ts"

export interface Case {
  readonly name: string
  /** Dies with an `AssertionError`, or fails with the host's own error. It leaves no process or file behind. */
  readonly run: Effect.Effect<void, TorporError>
}

const twinCases = (subject: Subject): ReadonlyArray<Case> =>
  (subject.twinSeeds ?? Arr.range(1, Twins.seedsInRound(subject))).map((seed) => {
    const script = Twins.script(subject, seed)
    return { name: `equals its twin in seed ${seed}: ${script.scenes.join(", ")}`, run: Twins.play(subject, script) }
  })

export const cases = (subject: Subject): ReadonlyArray<Case> => [
  ...Object.entries({ ...Resuming.checks, ...Blocking.checks, ...Unloading.checks }).map(([name, check]) => ({
    name,
    run: Effect.scoped(check(subject)),
  })),
  ...twinCases(subject),
]
