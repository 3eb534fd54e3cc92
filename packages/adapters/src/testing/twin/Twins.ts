/**
 * The twin test. One script runs on two threads of a real agent. One stays loaded, and the other is unloaded at every
 * gap. Nothing may differ between them but the `losses`.
 */
import { AssertionError } from "node:assert"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { TorporError } from "@torpor/core/model/TorporError"
import type { Subject } from "../conformance/Subject.ts"
import * as Facts from "./Facts.ts"
import { excuse } from "./Losses.ts"
import * as Notices from "./Notices.ts"
import * as Script from "./Script.ts"
import * as Twin from "./Twin.ts"

export type { Abilities } from "./Abilities.ts"
export { type Loss, losses } from "./Losses.ts"
export { make as script, type Script, seedsInRound } from "./Script.ts"

const comparable = (facts: ReadonlyArray<Facts.Fact>) => facts.map(excuse).map(Notices.without)

const differ = (what: string, loaded: ReadonlyArray<Facts.Fact>, woken: ReadonlyArray<Facts.Fact>) => {
  const diff = Facts.diff(comparable(loaded), comparable(woken))
  return diff === undefined ? [] : [`The twins differ in ${what}.\n${diff}`]
}

const compare = (loaded: Twin.Outcome, woken: Twin.Outcome): ReadonlyArray<string> => [
  ...differ("what they did", loaded.effects, woken.effects),
  ...Array.from({ length: Math.max(loaded.requests.length, woken.requests.length) }, (_, index) =>
    differ(`request ${index + 1} to the model`, loaded.requests[index] ?? [], woken.requests[index] ?? []),
  ).flat(),
]

/** Whether the turn's first request has the conversation of the last request before it, notices included. */
const keepsStart = (before: Twin.Outcome | undefined, now: Twin.Outcome) => {
  const conversation = (request: ReadonlyArray<Facts.Fact> = []) =>
    request.filter(({ where }) => /^request\.(messages|input|contents)\./.test(where)).map(excuse)
  return Facts.startsWith(conversation(now.requests[0]), conversation(before?.requests[0]))
}

const report = ({ seed, scenes, steps }: Script.Script, at: number, complaint: string) =>
  [
    `Seed ${seed} (${scenes.join(", ")}):`,
    ...steps.slice(0, at + 1).map((step, index) => `${index + 1}. ${JSON.stringify(step)}`),
    complaint,
  ].join("\n")

/** Dies with an `AssertionError` at the first difference. It leaves no process or file behind. */
export const play: (subject: Subject, script: Script.Script) => Effect.Effect<void, TorporError> = Effect.fnUntraced(
  function* (subject, script) {
    const loaded = yield* Twin.make(subject, script, "stays loaded")
    const woken = yield* Twin.make(subject, script, "is unloaded")
    const both = <A>(act: (twin: Twin.Twin) => Effect.Effect<A, TorporError>) =>
      Effect.all([act(loaded), act(woken)], { concurrency: 2 })
    const fail = (at: number, complaint: string) =>
      Effect.die(new AssertionError({ message: report(script, at, complaint) }))
    const check = (at: number, [complaint]: ReadonlyArray<string>) =>
      complaint === undefined ? Effect.void : fail(at, complaint)

    const judges = [Notices.judge(), Notices.judge()] as const
    let before: ReadonlyArray<Twin.Outcome> = []

    for (const [at, step] of script.steps.entries()) {
      if (!("say" in step)) {
        yield* both((twin) => twin.change(step))
        for (const judge of judges) judge.onChange(step)
        continue
      }
      const outcomes = yield* both((twin) => twin.say(step)).pipe(
        Effect.catchCause((cause) => fail(at, String(Cause.squash(cause)))),
      )
      const [control, tested] = outcomes
      const rewritten = keepsStart(before[0], control) && !keepsStart(before[1], tested)
      yield* check(at, [
        ...compare(control, tested),
        ...(rewritten ? ["The start of the request has changed, so a provider's cache would miss."] : []),
        ...(tested.reply.includes(step.reply ?? "") ? [] : [`Both replies lack "${step.reply}": ${tested.reply}`]),
        ...judges[0].onTurn(step, control, control),
        ...judges[1].onTurn(step, tested, control),
      ])
      before = outcomes
    }
    yield* check(script.steps.length, differ("what is left running", ...(yield* both((twin) => twin.finish))))
  },
  Effect.scoped,
)
