import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { MemoryScope } from "@torpor/memory/MemoryScope"
import type { Adapters } from "../adapter/Adapter.ts"
import type { Values } from "../config/Config.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import type { Store } from "../store/Store.ts"
import type { Env, Thread, ThreadId } from "../thread/Thread.ts"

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
  /** The environment for a sender that gives none. */
  readonly env: () => Env
  /** When the running switch of account or environment began, if there is one. */
  readonly switchingSince: () => number | undefined
  /** Waits for such a switch to end, and makes room in the memory budget. */
  readonly beforeLoad: (thread: Thread) => Effect.Effect<void>
  /** A thread has new events. */
  readonly onEvents: (id: ThreadId) => void
  /** Something changed that the idle policy or the memory budget may care about. */
  readonly onChange: () => void
  readonly onStale: () => void
}
