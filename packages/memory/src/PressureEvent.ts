/** What a monitor tells its listeners. */
import type * as Cause from "effect/Cause"
import type { Tier } from "./Pressure.ts"

/** Every step succeeded. */
export interface Completed {
  readonly _tag: "memory-cleanup-completed"
  readonly tier: Tier
  /** The fall in RSS: negative if it grew, undefined if it could not be read. */
  readonly freedBytes: number | undefined
}

/** Several clean-ups in a row had a step that failed. */
export interface Failed {
  readonly _tag: "memory-cleanup-failed"
  readonly tier: Tier
  readonly consecutive: number
  readonly cause: Cause.Cause<unknown>
}

/** Several successful clean-ups in a row each lowered RSS by less than 1%. */
export interface Ineffective {
  readonly _tag: "memory-cleanup-ineffective"
  readonly tier: Tier
  readonly consecutive: number
  readonly rss: number
  readonly freedBytes: number
}

export type PressureEvent = Completed | Failed | Ineffective
