/** What a dialect gives to the host that a client starts in place of its agent. */
import type { Readable, Writable } from "node:stream"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Adapter } from "../adapter/Adapter.ts"
import type { Config } from "../config/Config.ts"
import type { Host } from "../host/Host.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Reset } from "../process/Tty.ts"
import type { Store } from "../store/Store.ts"

/** A drop-in's client. `M` is what the dialect must remember while the drop-in sleeps. */
export interface Client<M> {
  /** A dialect must not end or destroy these: they outlast it. */
  readonly input: Readable
  readonly output: Writable
  /** Gives the host the adapter of the client's threads. */
  readonly install: (adapter: Adapter) => void
  /** Set if the drop-in has just woken. The client has noticed nothing, and goes on where it was. */
  readonly memory: M | undefined
  /**
   * Lets the drop-in sleep. Once the host holds nothing and the client is quiet, `remember` is asked for all that a wake needs, and
   * gives nothing if the dialect is in the midst of something. Otherwise the dialect is interrupted, and no more input is read.
   */
  readonly allowSleep: (remember: () => M | undefined) => Effect.Effect<void, never, Scope.Scope>
}

export interface DropIn<M> {
  /** After an upgrade, a memory that no longer fits this gives a clear error. */
  readonly Memory: Schema.Codec<M, unknown>
  /** For a client that is a terminal: what gives it back to the user's shell, if the drop-in is ended in its sleep. */
  readonly resetTerminal?: (memory: M) => Reset
  /** Runs until the client has gone. Its Scope closes before the host does. */
  readonly serve: (client: Client<M>) => Attempt<void, Host | Store | Config | Scope.Scope>
}
