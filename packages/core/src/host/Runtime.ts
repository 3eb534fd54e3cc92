import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { MemoryScope } from "@torpor/memory/MemoryScope"
import type { Adapters, Spare } from "../adapter/Adapter.ts"
import type { Values } from "../config/Config.ts"
import type { GroupOf } from "../thread/Attempt.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import type { Store } from "../store/Store.ts"
import type { Env, Thread, ThreadId } from "../model/Thread.ts"
import type { Environment } from "../thread/Environment.ts"
import type { HostView } from "../model/View.ts"

/** A started agent that belongs to no thread. Its Scope becomes that of the connection that takes it. */
export interface Parked {
  readonly agent: string
  readonly cwd: string
  readonly spare: Spare
  readonly tree: ProcessTree
  readonly scope: Scope.Closeable
}

/** Up to `spares` agents that wait for a wake. */
export interface Spares {
  /** Starts one that would serve this thread, in the background, if there is room for it. */
  readonly prepare: (thread: Thread, env: Env) => void
  /** One that gives this thread exactly what a cold start would. */
  readonly take: (thread: Thread, env: Env) => Effect.Effect<Parked | undefined>
  /** Ends one that was taken and could not be bound. */
  readonly end: (parked: Parked) => Effect.Effect<void>
  readonly all: () => ReadonlyArray<Parked>
  /** Ends the oldest until only `keep` are left. */
  readonly trim: (keep: number) => Effect.Effect<void>
  /** Ends all, one that is just starting included. */
  readonly close: Effect.Effect<void>
}

export interface Reclaimer {
  readonly spares: Spares
  /** Makes room in the memory budget for one more connection. */
  readonly makeRoom: (agent: string) => Effect.Effect<void>
  readonly budget: Effect.Effect<HostView["budget"]>
  readonly poke: () => void
}

/** What one host's actors and policies share. */
export interface Runtime {
  readonly hostId: string
  readonly store: Store["Service"]
  readonly table: ProcessTable["Service"]
  readonly adapters: Adapters["Service"]
  readonly memory: MemoryScope["Service"]
  /** Asks the host's own monitor for a check. */
  readonly checkMemory: Effect.Effect<void>
  /** Runs an effect for as long as the host lives, whatever becomes of the caller. */
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  readonly config: () => Values
  /** Epoch milliseconds, for records. */
  readonly now: () => number
  /** Milliseconds on a clock that never jumps, for deadlines. */
  readonly elapsed: () => number
  readonly isDirectory: (path: string) => Effect.Effect<boolean>
  readonly environment: Environment
  readonly reclaimer: () => Reclaimer
  readonly groupOf: GroupOf
  readonly isStopping: () => boolean
  /** A thread has new events. */
  readonly onEvents: (id: ThreadId) => void
  /** Something changed that the idle policy or the memory budget may care about. */
  readonly onChange: () => void
  readonly onStale: () => void
}
