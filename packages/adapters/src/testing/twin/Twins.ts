/**
 * The twin test. One script runs on two threads of a real agent. One stays loaded, and the other is unloaded at every
 * gap. Nothing may differ between them but the `losses`.
 */
import { AssertionError } from "node:assert"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { TorporError } from "@torpor/core/model/TorporError"
import type { Subject } from "../conformance/Subject.ts"
import * as Compare from "./Compare.ts"
import * as Notices from "./Notices.ts"
import type { Script } from "./Script.ts"
import * as Twin from "./Twin.ts"

export type { Abilities } from "./Abilities.ts"
export { type Loss, losses } from "./Losses.ts"
export { make as script, ofScene as scene, type Script, seedsInRound } from "./Script.ts"

/** Dies with the first complaint, if there is one, and the steps up to the one at which it arose. */
const check = ({ seed, scenes, steps }: Script, at: number, [complaint]: ReadonlyArray<string>) => {
  if (complaint === undefined) return Effect.void
  const played = steps.slice(0, at + 1).map((step, index) => `${index + 1}. ${JSON.stringify(step)}`)
  const message = [`Seed ${seed} (${scenes.join(", ")}):`, ...played, complaint].join("\n")
  return Effect.die(new AssertionError({ message }))
}

/** Dies with an `AssertionError` at the first difference. It leaves no process or file behind. */
export const play: (subject: Subject, script: Script) => Effect.Effect<void, TorporError> = Effect.fnUntraced(
  function* (subject, script) {
    const loaded = yield* Twin.make(subject, script, "stays loaded")
    const woken = yield* Twin.make(subject, script, "is unloaded")
    const both = <A>(at: number, act: (twin: Twin.Twin) => Effect.Effect<A, TorporError>) => {
      const one = (twin: Twin.Twin, name: string) =>
        Effect.tapCause(act(twin), (cause) =>
          check(script, at, [`The ${name} twin failed. ${String(Cause.squash(cause))}`]),
        )
      return Effect.all([one(loaded, "loaded"), one(woken, "woken")], { concurrency: 2 })
    }

    const judges = [Notices.judge(), Notices.judge()] as const
    let before: Compare.Pair<Twin.Outcome> | undefined
    let shellHasChanged = false
    for (const [at, step] of script.steps.entries()) {
      if ("say" in step) {
        const outcomes = yield* both(at, (twin) => twin.say(step))
        const [control, tested] = outcomes
        yield* check(script, at, [
          ...(control.woke && !shellHasChanged ? ["The twin that should stay loaded was resumed."] : []),
          ...Compare.turns(outcomes),
          ...(before ? Compare.starts(before, outcomes) : []),
          ...Compare.reply(step, tested),
          ...judges[0].onTurn(step, control, control),
          ...judges[1].onTurn(step, tested, control),
        ])
        before = outcomes
        shellHasChanged = false
      } else {
        yield* both(at, (twin) => twin.change(step))
        for (const judge of judges) judge.onChange(step)
        shellHasChanged ||= "shell" in step
      }
    }
    const end = script.steps.length
    yield* check(script, end, Compare.facts("what is left running", yield* both(end, (twin) => twin.finish)))
  },
  Effect.scoped,
)
