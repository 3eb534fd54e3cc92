/** What a thread needs from its host. */
import type * as Effect from "effect/Effect"
import type { Adapter, Adapters, Spare } from "../adapter/Adapter.ts"
import type { IdleUnload } from "../config/Config.ts"
import type { Env, Thread } from "../model/Thread.ts"
import type { Member } from "../process/Machine.ts"
import type { Owner, Running } from "../process/Owner.ts"
import type { Store } from "../store/Store.ts"
import type { Actor } from "./Actor.ts"
import type { Environment } from "./Environment.ts"

export interface Clock {
  /** Epoch milliseconds, for records. */
  readonly now: () => number
  /** Milliseconds on a clock that never jumps, for deadlines. */
  readonly elapsed: () => number
}

/** The part of the host that gives memory back, as a thread sees it. */
export interface Reclaimer {
  /** Joins a spare that gives this thread exactly what a cold start would, if there is one. */
  readonly takeSpare: (thread: Thread, env: Env, member: Member) => Effect.Effect<Running<Spare> | undefined>
  /** Starts a spare for the thread's next wake, if spares are wanted. */
  readonly startSpare: (thread: Thread, env: Env, adapter: Adapter) => void
  /** Makes room in the memory budget for one more connection. */
  readonly makeRoom: (agent: string) => Effect.Effect<void>
  /** Asks the memory monitor for a check. */
  readonly checkMemory: Effect.Effect<void>
  /** Something changed that the idle policy or the budget may care about. */
  readonly onChange: () => void
}

export interface Services {
  readonly store: Store["Service"]
  readonly adapters: Adapters["Service"]
  readonly owner: Owner
  readonly clock: Clock
  readonly environment: Environment
  readonly reclaimer: Reclaimer
  /** The host's actors, by thread id. */
  readonly actors: ReadonlyMap<string, Actor>
  /** By thread and message, the environment of each queued message's sender. It outlasts the actor, and is never stored. */
  readonly senders: Map<string, { readonly env: Env | undefined }>
  readonly settings: () => IdleUnload
  readonly isDirectory: (path: string) => Effect.Effect<boolean>
  readonly isStopping: () => boolean
  /** That thread may have new events. */
  readonly onEvents: (id: Thread["id"]) => void
  /** A callback of an old generation was dropped. */
  readonly onStale: () => void
}
