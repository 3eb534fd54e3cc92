/** Keeps the editor's messages in order for each session, while one that wakes holds up no other. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"

/** A job lets the next one of its lane begin by calling `passed`, or else by ending. */
export type Job = (passed: () => void) => Effect.Effect<void>

export interface Lanes {
  readonly run: (lane: unknown, job: Job) => void
  /** Runs a job that every later one waits for, in whichever lane. */
  readonly runFirst: (job: Job) => void
}

const GATE = Symbol()

export const make: Effect.Effect<Lanes, never, Scope.Scope> = Effect.map(FiberSet.makeRuntime(), (fork) => {
  const tails = new Map<unknown, Deferred.Deferred<void>>()

  const run: Lanes["run"] = (lane, job) => {
    const ahead = [tails.get(GATE), tails.get(lane)].filter((tail) => tail !== undefined)
    const tail = Deferred.makeUnsafe<void>()
    const passed = () => {
      if (tails.get(lane) === tail) tails.delete(lane)
      Deferred.doneUnsafe(tail, Effect.void)
    }
    tails.set(lane, tail)
    fork(
      Effect.forEach(ahead, Deferred.await).pipe(
        Effect.andThen(() => job(passed)),
        Effect.ensuring(Effect.sync(passed)),
      ),
    )
  }
  return { run, runFirst: (job) => run(GATE, job) }
})
