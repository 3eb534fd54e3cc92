import * as Schema from "effect/Schema"
import { CloseReason } from "./Thread.ts"

export const parts = ["transport", "output", "processes", "persistence"] as const
export type Part = (typeof parts)[number]

const Named = Schema.Struct({ pid: Schema.Int, name: Schema.String })

/** The stored evidence of one close. It is `complete` only when all four parts are confirmed. */
export const Receipt = Schema.Struct({
  generation: Schema.Int,
  reason: CloseReason,
  complete: Schema.Boolean,
  transport: Schema.Boolean,
  processes: Schema.Boolean,
  output: Schema.Boolean,
  persistence: Schema.Boolean,
  /** For each part, what was seen, or why it could not be confirmed. */
  evidence: Schema.Record(Schema.Literals(parts), Schema.String),
  /** Processes that the host ended, jobs and detached processes that it left running, and an agent or helpers that outlived the close. */
  ended: Schema.Array(Named),
  jobsLeft: Schema.Array(Named),
  survivors: Schema.Array(Named),
  at: Schema.Number,
  durationMs: Schema.Number,
})
export type Receipt = typeof Receipt.Type

/** Why a receipt is incomplete, in one line. */
export const shortfall = (receipt: Receipt): string =>
  parts
    .filter((part) => !receipt[part])
    .map((part) => `${part}: ${receipt.evidence[part]}`)
    .join("; ")
