/** Times subjects in turns, so that a busy machine slows them alike. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import type { Sandbox } from "@torpor/adapters/testing/Sandbox"
import * as Row from "./Row.ts"
import * as Usage from "./Usage.ts"

export type Step = Effect.Effect<unknown, unknown>

export interface Subject {
  readonly name: string
  /** Whose processes' CPU time counts. */
  readonly sandbox?: Sandbox
  /** Counts this process's CPU time too, for a comparison in which it is the host. */
  readonly inProcess?: boolean
  /** What is timed. Where it calls `mark`, the wall clock stops at the first call, and CPU time counts to the end. */
  readonly run: (mark: () => void) => Step
  readonly before?: Step
  readonly after?: Step
}

const once = Effect.fnUntraced(function* ({ sandbox, inProcess, run, before, after }: Subject) {
  const treeCpu = sandbox ? Usage.cpuMs(sandbox) : Effect.succeed(0)
  if (before) yield* before
  const [tree, own] = [yield* treeCpu, Usage.ownCpuMs()]
  let marked: number | undefined
  const start = performance.now()
  yield* run(() => void (marked ??= performance.now()))
  const wall = (marked ?? performance.now()) - start
  const cpu = (inProcess ? Usage.ownCpuMs() - own : 0) + (yield* treeCpu) - tree
  if (after) yield* after
  return { wall, cpu }
}, Effect.orDie)

/** Who goes first rotates. The warm-up rounds are discarded. */
export const run = <Key extends string>(
  { rounds, warmUp = 1 }: { readonly rounds: number; readonly warmUp?: number },
  subjects: Record<Key, Subject>,
): Effect.Effect<Record<Key, Row.Figure>> =>
  Effect.gen(function* () {
    const runners = Rec.map(subjects, (subject) => ({ subject, walls: Arr.empty<number>(), cpu: 0 }))
    for (let round = -warmUp; round < rounds; round++) {
      for (const runner of Arr.rotate(Rec.values(runners), round)) {
        const { wall, cpu } = yield* once(runner.subject)
        if (round < 0) continue
        runner.walls.push(wall)
        runner.cpu += cpu
      }
    }
    return Rec.map(runners, ({ subject, walls, cpu }) => ({
      ...Row.figure(subject.name, walls),
      // A daemon that exits takes its count with it.
      cpuMs: cpu < 0 ? undefined : cpu / rounds,
    }))
  })
