/** Turns a seed into steps. Seeds come in rounds, and each round plays every scene once. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Subject } from "../conformance/Subject.ts"
import * as Scenes from "./Scenes.ts"

export interface Script {
  readonly seed: number
  readonly scenes: ReadonlyArray<string>
  readonly steps: ReadonlyArray<Scenes.Step>
}

const SCENES_IN_SCRIPT = 3

/** The scenes of each script in a round. The slow server delays every wake, so its script has no other scene. */
const deal = (subject: Subject, round: number) =>
  Effect.runSync(
    Effect.flatMap(Scenes.draw(subject), Random.shuffle).pipe(
      Effect.map((deck) => [
        ...Arr.chunksOf(
          deck.filter(({ name }) => name !== Scenes.SLOW),
          SCENES_IN_SCRIPT,
        ),
        deck.filter(({ name }) => name === Scenes.SLOW),
      ]),
      Random.withSeed(`round ${round}`),
    ),
  )

/** The seeds from 1 to this one play every scene that the subject has. */
export const seedsInRound = (subject: Subject): number => deal(subject, 0).length

/** Mixes the scenes, and keeps the steps of each in their order. */
const interleave = (scenes: ReadonlyArray<Scenes.Scene>) => {
  // While the twins' shells are in different folders, any other command would differ too.
  const queues = scenes.map(({ name, steps }) => (name === Scenes.FOLDER ? [steps] : steps.map((step) => [step])))
  const order = Random.shuffle(queues.flatMap((queue) => queue.map(() => queue)))
  return Effect.map(order, (order) => order.flatMap((queue) => queue.shift() ?? []))
}

/** One scene by itself, as the first round has it. */
export const ofScene = (subject: Subject, name: string): Script => {
  const steps = deal(subject, 0)
    .flat()
    .flatMap((scene) => (scene.name === name ? scene.steps : []))
  return { seed: 0, scenes: [name], steps }
}

/** Seeds start at 1. */
export const make = (subject: Subject, seed: number): Script => {
  const size = seedsInRound(subject)
  const scenes = deal(subject, Math.floor((seed - 1) / size))[(seed - 1) % size] ?? []
  const steps = Effect.runSync(Random.withSeed(interleave(scenes), seed))
  return { seed, scenes: scenes.map(({ name }) => name), steps }
}
