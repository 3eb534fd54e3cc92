import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { type Action, type Input, isThread, type Member, type State, transition } from "@torpor/core/process/Machine"

const a: Member = { threadId: "a" }
const b: Member = { threadId: "b" }
const request: Member = { finding: { kind: "request", detail: "a client's request" } }

const starting = (...members: Array<Member>): State => ({ _tag: "Starting", members })
const ready = (...members: Array<Member>): State => ({ _tag: "Ready", members, closing: [] })
const stopped = (...members: Array<Member>): State => ({ _tag: "Stopped", members })
/** Both threads are members, and these have yet to consent. */
const draining = (...undecided: Array<Member>): State => ({ _tag: "Draining", members: [a, b], undecided })
const aHasClosed: State = { _tag: "Ready", members: [a, b], closing: [a] }

const join = (member: Member): Input => ({ _tag: "Join", member })
const consent = (member: Member): Input => ({ _tag: "Consent", member })
const close = (member: Member): Input => ({ _tag: "Close", member })
const leave = (member: Member): Input => ({ _tag: "Leave", member })

// prettier-ignore
const steps: Array<[behaviour: string, from: State, input: Input, to: State, ...actions: Array<Action>]> = [
  ["a spare waits for a limited time",          starting(),        { _tag: "Started" }, ready(), "StartTimer"],
  ["a process starts for its first member",     starting(a),       { _tag: "Started" }, ready(a)],
  ["a process may exit as it starts",           starting(a),       { _tag: "Exited" },  stopped(a)],
  ["a thread joins",                            ready(a),          join(b),             ready(a, b)],
  ["a thread leaves the process to the others", ready(a, b),       leave(a),            ready(b)],
  ["the last to leave starts the timer",        ready(a),          leave(a),            ready(), "StartTimer"],
  ["a process that nobody needs is retired",    ready(),           { _tag: "Retire" },  stopped(), "EnsureExit"],
  ["one with a member is not",                  ready(request),    { _tag: "Retire" },  ready(request)],
  ["a drain asks every thread",                 ready(a, b),       { _tag: "Drain" },   draining(a, b)],
  ["a request prevents a drain",                ready(a, request), { _tag: "Drain" },   ready(a, request)],
  ["nobody joins during a drain",               draining(a),       join(request),       draining(a)],
  ["one consent is not enough",                 draining(a, b),    consent(a),          draining(b)],
  ["the last consent unloads all",              draining(b),       consent(b),          stopped(a, b), "AllConsented"],
  ["a drain is called off for all",             draining(b),       { _tag: "CallOff" }, ready(a, b), "CalledOff"],
  ["an exit calls a drain off",                 draining(b),       { _tag: "Exited" },  stopped(a, b), "CalledOff"],
  ["a forced close calls a drain off",          draining(b),       close(a),            aHasClosed, "CalledOff"],
  ["a close waits for the other threads",       ready(a, b),       close(a),            aHasClosed],
  ["the last close dismisses the process",      aHasClosed,        close(b),            stopped(a, b), "AskToExit"],
  ["so does the leaving of the last other",     aHasClosed,        leave(b),            stopped(a), "AskToExit"],
  ["a spare that exits is released",            ready(),           { _tag: "Exited" },  stopped(), "Release"],
  ["members outlast their process",             stopped(a, b),     leave(a),            stopped(b)],
  ["the last of them releases it",              stopped(b),        leave(b),            stopped(), "Release"],
]

it.each(steps)("%s", (_, from, input, ...step) => expect(transition(from, input)).toEqual(step))

interface Taken {
  readonly from: State
  readonly input: Input
  readonly to: State
  readonly actions: ReadonlyArray<Action>
}

const inputs: ReadonlyArray<Input> = [
  ...[a, b, request].flatMap((member) => [join(member), leave(member)]),
  ...[a, b, a, b].map(consent),
  ...[a, b].map(close),
  ...(["Started", "Started", "Drain", "Drain", "CallOff", "Retire", "Exited"] as const).map((_tag) => ({ _tag })),
]

const life = Effect.gen(function* () {
  const taken: Array<Taken> = []
  for (let from = starting(a); taken.length < 30;) {
    const input = inputs[Math.floor((yield* Random.next) * inputs.length)]
    if (input._tag === "Join" && from.members.includes(input.member)) continue
    const [to, ...actions] = transition(from, input)
    taken.push({ from, input, to, actions })
    from = to
  }
  return taken
})

describe("in 1,000 random lives", () => {
  const lives = Effect.runSync(Random.withSeed(Effect.replicateEffect(life, 1000), 1))
  const all = lives.flat()
  const doing = (...actions: Array<Action>) => {
    const found = all.filter((step) => step.actions.some((action) => actions.includes(action)))
    expect(found.length).toBeGreaterThan(0)
    return found
  }

  it("members join only a process that is ready", () => {
    const joins = all.filter(({ from, to }) => to.members.length > from.members.length)
    expect(new Set(joins.map(({ from }) => from._tag))).toEqual(new Set(["Ready"]))
  })

  it("a stopped process stays so", () =>
    expect(all.filter(({ from, to }) => from._tag === "Stopped" && to._tag !== "Stopped")).toEqual([]))

  it("every drain that ends gets one answer", () => {
    const ends = all.filter(({ from, to }) => from._tag === "Draining" && to._tag !== "Draining")
    expect(doing("AllConsented", "CalledOff")).toEqual(ends)
  })

  it("an unload has only threads, and the consent of each since its drain began", () => {
    for (const unload of doing("AllConsented")) {
      const steps = lives.find((steps) => steps.includes(unload))!
      const drain = steps.slice(0, steps.indexOf(unload) + 1)
      const since = drain.slice(drain.findLastIndex(({ from }) => from._tag !== "Draining") + 1)
      const consenting = since.flatMap(({ input }) => (input._tag === "Consent" ? [input.member] : []))
      expect(unload.to.members.filter((member) => !isThread(member) || !consenting.includes(member))).toEqual([])
    }
  })

  it("a process is ended or released only with no member, and once", () => {
    const ends = new Set(doing("EnsureExit", "Release"))
    expect([...ends].filter(({ to }) => to.members.length > 0)).toEqual([])
    expect(lives.filter((steps) => steps.filter((step) => ends.has(step)).length > 1)).toEqual([])
  })
})
