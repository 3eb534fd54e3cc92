import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { Mismatch } from "./TorporError.ts"

/**
 * `kind` picks the way out that the user is shown. `missing` is an agent that is not installed, `invalid` is input that
 * the agent cannot take, and `agent` is anything else. The message is a clause, and may be stored: no secrets.
 */
export class AdapterError extends Data.TaggedError("AdapterError")<{
  readonly kind: Mismatch | "missing" | "invalid"
  readonly message: string
  /** The agent's own error code, if it answered with one. */
  readonly code?: number | undefined
}> {}

/** Succeeds with what was seen, or fails with why it cannot be confirmed. It may wait: the host keeps the deadline. */
export type Evidence = Effect.Effect<string, AdapterError>
