import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Semaphore from "effect/Semaphore"
import type { Env } from "../model/Thread.ts"

/** A host's own environment, which agents get when a sender gives none, and the switch that replaces it. */
export interface Environment {
  readonly current: () => Env
  /** When the running switch began, if there is one. */
  readonly switchingSince: () => number | undefined
  readonly awaitSwitch: Effect.Effect<void>
  /**
   * Runs a change of the account or environment that all threads share, and takes the environment that it returns as
   * the host's own. Meanwhile nothing is loaded or unloaded. Each thread then needs `recover` to accept the change.
   */
  readonly switch: <E, R>(change: Effect.Effect<Env | void, E, R>) => Effect.Effect<void, E, R>
}

export const ofProcess = (): Env => Record.filter(process.env, Predicate.isString)

export const make = (env: Env | undefined, now: () => number, onSwitched: () => void): Environment => {
  const lock = Semaphore.makeUnsafe(1)
  let since: number | undefined
  const end = Effect.sync(() => {
    since = undefined
    onSwitched()
  })
  return {
    current: () => env ?? ofProcess(),
    switchingSince: () => since,
    awaitSwitch: lock.withPermit(Effect.void),
    switch: (change) =>
      Effect.gen(function* () {
        since = now()
        env = (yield* change) ?? env
      }).pipe(Effect.ensuring(end), Semaphore.withPermit(lock)),
  }
}
