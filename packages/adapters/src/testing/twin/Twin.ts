/** One of the twins: a thread in a furnished sandbox of its own, which plays steps and says what came of each. */
import { appendFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Follow from "@torpor/core/protocol/Follow"
import { replyText } from "@torpor/core/model/Event"
import type { TorporError } from "@torpor/core/model/TorporError"
import { inMode, stage, type Subject } from "../conformance/Subject.ts"
import * as Furnishing from "../Furnishing.ts"
import { eventually, isClear } from "../LiveHost.ts"
import * as MockModel from "../MockModel.ts"
import { LATER } from "./Abilities.ts"
import { type Fact, flatten } from "./Facts.ts"
import * as Noise from "./Noise.ts"
import { DETACHED, type Say, SLOW, type Step } from "./Scenes.ts"
import type { Script } from "./Script.ts"
import * as Workspace from "./Workspace.ts"

/** What came of a turn. */
export interface Outcome {
  /** Whether the agent was resumed for it. */
  readonly woke: boolean
  /** The message as it is in `requests`. */
  readonly message: string
  readonly reply: string
  /** Each request to the model, but for the agent's side requests. A subagent's come last. */
  readonly requests: ReadonlyArray<ReadonlyArray<Fact>>
  /** What was asked and answered, how the turn ended, the settings, the files and the detached processes. */
  readonly effects: ReadonlyArray<Fact>
}

export interface Twin {
  /** Plays a turn, and then the gap that follows it. */
  readonly say: (step: Say) => Effect.Effect<Outcome, TorporError>
  /** Plays a step that happens between turns. */
  readonly change: (step: Exclude<Step, Say>) => Effect.Effect<void, TorporError>
  /** Unloads the thread, and gives the processes that are left. */
  readonly finish: Effect.Effect<ReadonlyArray<Fact>, TorporError>
}

/** Fixed dates give a commit the same id in both sandboxes. */
const firstShell = {
  TARGET: "staging",
  GIT_AUTHOR_DATE: "2020-01-02T00:00:00Z",
  GIT_COMMITTER_DATE: "2020-01-02T00:00:00Z",
}

export const make: (
  subject: Subject,
  script: Script,
  inGaps: "stays loaded" | "is unloaded",
) => Effect.Effect<Twin, TorporError, Scope.Scope> = Effect.fnUntraced(function* (subject, script, inGaps) {
  const turnIsOver = yield* Latch.make()
  let secondCall: string | undefined
  const respond: MockModel.Script = (request) => {
    const usual = subject.script ?? MockModel.steered
    if (request.prompt === LATER) return Effect.as(turnIsOver.await, { text: "Errand done." })
    if (request.toolResult === undefined) return usual(request)
    // The model repeats the start of a result, and a longer pid would move the place at which it is cut.
    if (secondCall === undefined)
      return usual({ ...request, toolResult: Noise.withoutMeasurements(request.toolResult) })
    const prompt = secondCall
    secondCall = undefined
    return usual({ ...request, prompt, toolResult: undefined })
  }
  const { host, model, sandbox, start } = yield* stage(
    { ...subject, env: { ...subject.env, ...firstShell }, script: respond },
    { furnish: Furnishing.pieces.filter((piece) => piece !== "slow" || script.scenes.includes(SLOW)) },
  )
  const { thread, until, unload } = yield* start(inMode(subject.modes?.asking))
  const withoutNoise = Noise.filter(sandbox, model.url)
  const clean = (facts: ReadonlyArray<Fact>) => facts.map(({ where, text }) => ({ where, text: withoutNoise(text) }))
  let env = sandbox.env
  let generation: number | undefined

  const inSandbox = (text: string) => text.replaceAll("{cwd}", sandbox.cwd)

  const runTurn = Effect.fnUntraced(function* (step: Say) {
    const decision = step.answer ?? "allow"
    const facts: Array<Fact> = []
    let reply = ""
    const sent = yield* host.send({ thread, content: inSandbox(step.say), approve: "ask", env })
    yield* Stream.runForEach(Follow.turn(host, sent), (event) => {
      reply += replyText(event)
      if (event.type !== "request") return Effect.void
      const { id, ...asked } = event.request
      facts.push(...flatten("asked", asked))
      return host.answer({ thread, requestId: id, answer: { decision } })
    }).pipe(
      // Some agents end the turn when a request is denied.
      Effect.catchIf(
        ({ reason }) => decision === "deny" && reason._tag === "Cancelled",
        () => Effect.sync(() => facts.push({ where: "turn", text: "cancelled" })),
      ),
    )
    return { reply, facts }
  })

  /** Lets a waiting child finish. Before that, an unload is tried: if it ends the child, the files will differ. */
  const releaseChild = Effect.fnUntraced(function* (file: string) {
    if (inGaps === "is unloaded") {
      yield* Effect.catchIf(
        host.unload({ thread }),
        ({ reason }) => reason._tag === "Blocked",
        () => Effect.void,
      )
    }
    const path = join(sandbox.cwd, file)
    writeFileSync(path, "")
    yield* eventually(Workspace.commands(sandbox), (commands) => !commands.some((command) => command.includes(path)))
  })

  const say = Effect.fnUntraced(function* (step: Say) {
    const earlier = (yield* model.requests).length
    secondCall = step.secondCall && inSandbox(step.secondCall)
    yield* turnIsOver.close
    const { reply, facts } = yield* runTurn(step)
    yield* turnIsOver.open
    if (step.childWaitsFor !== undefined) yield* releaseChild(step.childWaitsFor)
    if (inGaps === "is unloaded") yield* unload
    const view = yield* until(isClear)

    const woke = generation !== undefined && generation !== view.generation
    generation = view.generation
    const isErrand = ({ prompt }: MockModel.Request) => Number(prompt === LATER)
    const requests = (yield* model.requests)
      .slice(earlier)
      .filter(({ side }) => !side)
      .sort((one, other) => isErrand(one) - isErrand(other))
      .map(({ path, body }) => clean([{ where: "path", text: path }, ...flatten("request", JSON.parse(body))]))
    const detached = (yield* Workspace.commands(sandbox)).filter((command) => command === DETACHED)
    const effects = [
      ...facts,
      ...flatten("settings", view.accepted).toSorted((one, other) => one.where.localeCompare(other.where)),
      ...Workspace.files(sandbox),
      ...flatten("process", detached),
    ]
    return { woke, message: withoutNoise(inSandbox(step.say)), reply, requests, effects: clean(effects) }
  })

  const change = Effect.fnUntraced(function* (step: Exclude<Step, Say>) {
    if ("set" in step) yield* host.set({ thread, settings: step.set })
    else if ("edit" in step) for (const file of step.edit) appendFileSync(join(sandbox.cwd, file), `${step.line}\n`)
    else env = { ...env, ...step.shell }
  })

  const finish = Effect.andThen(unload, Workspace.commands(sandbox)).pipe(
    Effect.map((commands) => clean(flatten("process", commands))),
  )
  return { say, change, finish }
})
