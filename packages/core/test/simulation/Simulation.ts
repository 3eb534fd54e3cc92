/** Runs random schedules on the test clock, and shrinks the first that breaks a guarantee. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"
import * as Hosts from "./Hosts.ts"
import * as Proxy from "./relay/Proxy.ts"
import * as RelaySchedule from "./relay/Schedule.ts"
import { pass, schedule } from "./Schedule.ts"

export interface Options {
  readonly runs: number
  readonly seed: number
  readonly maxShrinks?: number
}

/** Gives the guarantees that a schedule breaks. The list may still grow while the Scope closes. */
type Run<Step> = (steps: ReadonlyArray<Step>) => Effect.Effect<ReadonlyArray<string>, unknown, Scope.Scope>

const holds = <Step>(run: Run<Step>, steps: ReadonlyArray<Step>) =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const violations = yield* Scope.provide(scope)(run(steps))
    // A schedule that failed may have left a close hanging, so let time pass while its hosts stop.
    const closing = yield* Effect.forkChild(Scope.close(scope, Exit.void), { startImmediately: true })
    while (closing.pollUnsafe() === undefined) yield* pass(3000)
    return violations.length === 0 || (yield* Effect.fail(violations[0]))
  }).pipe(Effect.provide(TestClock.layer()), Effect.provideService(References.MinimumLogLevel, "None"))

const check = <Step>(schedules: Arbitrary.Arbitrary<Array<Step>>, run: Run<Step>) =>
  Effect.fnUntraced(function* ({ runs, seed, maxShrinks = 2000 }: Options) {
    const options = { runs, seed, maxShrinks, size: 1000 }
    const result = yield* Arbitrary.checkEffect(schedules, (steps) => holds(run, steps), options)
    if (result._tag !== "Falsified") return Arbitrary.formatCheckFailure(result)
    const steps = result.shrunkInput.map((step) => `  ${JSON.stringify(step)}`)
    const why = result.failure._tag === "PropertyError" ? String(result.failure.error) : "it returned false"
    return [`${why} (seed ${seed}, schedule ${result.runs}, ${steps.length} steps)`, ...steps].join("\n")
  })

/** Each runs that many schedules. If one breaks a guarantee, the result names it, with the seed and the shrunk schedule. */
export const simulations = {
  own: check(schedule, (steps) => Hosts.run(steps, false)),
  shared: check(schedule, (steps) => Hosts.run(steps, true)),
  relay: check(RelaySchedule.schedule, Proxy.run),
}
