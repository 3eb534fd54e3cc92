/** What the checks of every agent's history have in common. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"

export interface Place {
  readonly folder: string
  readonly cwd: string
  readonly sessionId: string
}

export interface Marked {
  readonly file: string
  readonly mark: unknown
}

/** The end of a session's history. `last` changes with each turn and each rewind. */
export interface End extends Marked {
  readonly last: string
}

/** An agent's own files of its sessions. */
export interface HistoryFiles {
  readonly folder: (env: Env, cwd: string) => string
  /** Marks the end of the history, if there is any. `previous` is the last mark, if the agent has held the session since. */
  readonly mark: (place: Place, previous?: End) => Effect.Effect<End | undefined, AdapterError>
  /** Whether a line of the file is known to leave the conversation as it was, as a new title does. */
  readonly isBookkeeping: (row: string) => boolean
  /** Whether somebody has begun a turn after the mark. `last` cannot tell: an agent may write the end of its own late. */
  readonly hasPromptAfter: (place: Place & Marked) => Effect.Effect<boolean, AdapterError>
  /** Fails unless all is there up to the mark. The agent may be writing meanwhile. */
  readonly holds: (place: Place & Marked) => Effect.Effect<unknown, AdapterError>
  /** The same before a resume, with whatever else can be checked then. */
  readonly check: (place: Place & Marked) => Effect.Effect<void, AdapterError>
}

export const damaged = (message: string): AdapterError => new AdapterError({ kind: "history", message })

/** Why a check finds the history damaged, if it does. */
export const damageFrom = (check: Effect.Effect<unknown, AdapterError>): Effect.Effect<string | undefined> =>
  Effect.match(check, {
    onSuccess: () => undefined,
    onFailure: ({ kind, message }) => (kind === "history" ? message : undefined),
  })

/** Reads a stored checkpoint, or a part of one. */
export const decode = <A>(schema: Schema.Codec<A, unknown>, stored: unknown): Effect.Effect<A, AdapterError> =>
  Schema.is(schema)(stored) ? Effect.succeed(stored) : damaged("its checkpoint cannot be read")

/** Gives nothing for a thread that has no checkpoint yet, and refuses one that does not decode. */
export const readCheckpoint = <A>(
  schema: Schema.Codec<A, unknown>,
  stored: unknown,
): Effect.Effect<A | undefined, AdapterError> => (stored === null ? Effect.undefined : decode(schema, stored))

export const UNREADABLE =
  "The thread's checkpoint could not be read, so the agent's history is taken as it is, unchecked."

export const shorterHistory = (damage: string): string =>
  `The thread goes on with a shorter history: ${damage}. The model does not know what is missing.`
