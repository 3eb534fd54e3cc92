/** A thread is owned only while it is loaded. Whoever wants a loaded one has its owner unload it, and only a blocker refuses. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Host } from "../host/Host.ts"
import type { ThreadId } from "../model/Thread.ts"
import { type Attempt, isGone, type TorporError } from "../model/TorporError.ts"
import * as Remote from "../protocol/Remote.ts"

/** An owner lets go a moment after its unload, and a client that restarts its agent does not wait for the old one to go. */
const UNTIL_RELEASED = Schedule.spaced(25).pipe(Schedule.upTo({ duration: 5000 }))

/** Longer than a probe and a close take. An owner that is silent for this long is probably suspended. */
const UNLOAD_MS = 20_000

const isElsewhere = ({ reason }: TorporError) => reason._tag === "Elsewhere"

const askOwnerToUnload = (thread: ThreadId, error: TorporError): Attempt<unknown> => {
  const socket = error.reason._tag === "Elsewhere" ? error.reason.socket : null
  if (socket === null) return Effect.void
  return Effect.flatMap(Remote.connect(socket), (owner) => owner.unload({ thread })).pipe(
    Effect.scoped,
    Effect.timeoutOrElse({ duration: UNLOAD_MS, orElse: () => error }),
    Effect.catchIf(isGone, () => Effect.void),
  )
}

/** Makes the thread this host's own, until the Scope closes. */
export const take = (host: Host["Service"], thread: ThreadId): Attempt<void, Scope.Scope> =>
  host.attach(thread).pipe(
    Effect.tapError((error) => askOwnerToUnload(thread, error)),
    Effect.retry({ while: isElsewhere, schedule: UNTIL_RELEASED }),
  )
