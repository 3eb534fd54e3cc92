import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** Runs a task at the earliest time that anyone has asked for, and uses no CPU while nothing is due. */
export interface Alarm {
  readonly ringIn: (ms: number) => void
  readonly run: (task: Effect.Effect<void>) => Effect.Effect<never>
}

export const make = (elapsed: () => number): Alarm => {
  const moved = Latch.makeUnsafe()
  let due = Infinity
  return {
    ringIn: (ms) => {
      if (elapsed() + ms >= due) return
      due = elapsed() + ms
      moved.openUnsafe()
    },
    run: (task) =>
      Effect.suspend(() => {
        moved.closeUnsafe()
        const wait = Math.ceil(due - elapsed())
        if (wait > 0) return due === Infinity ? moved.await : Effect.timeoutOption(moved.await, wait)
        due = Infinity
        return Effect.ignoreCause(task, { log: "Error" })
      }).pipe(Effect.forever),
  }
}
