/** How a thread calls its adapter. */
import * as Effect from "effect/Effect"
import { AdapterError } from "../model/AdapterError.ts"
import type { Settings } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Actor } from "./Actor.ts"
import type { Link } from "./Link.ts"
import * as Verify from "./Verify.ts"

/** Gives an adapter's failure the thread's name and its way out. */
export const explained = <A, R>(actor: Actor, call: Effect.Effect<A, AdapterError, R>): Attempt<A, R> =>
  Effect.mapError(call, (error) => Verify.explain(actor.snapshot().thread, error))

export const within = <A>(seconds: number, call: Effect.Effect<A, AdapterError>): Effect.Effect<A, AdapterError> =>
  Effect.timeoutOrElse(call, {
    duration: seconds * 1000,
    orElse: () => new AdapterError({ kind: "agent", message: `the agent did not answer within ${seconds} s` }),
  })

/** Changes a loaded agent's settings, and records what it then reports. */
export const configure = (actor: Actor, link: Link, changes: Settings): Attempt<void> =>
  Effect.flatMap(explained(actor, within(30, link.connection.configure(changes))), (accepted) =>
    actor.ask({ _tag: "Configured", changes, accepted }),
  )
