import * as Effect from "effect/Effect"
import * as TorporError from "../model/TorporError.ts"
import type { Actor, Link } from "./Actor.ts"
import { explained, within } from "./Load.ts"
import type { Settings } from "../model/Thread.ts"
import * as Verify from "./Verify.ts"

/** Changes a loaded agent's settings, and records what it then reports. It fails if the permission mode did not take. */
export const configure = (
  actor: Actor,
  link: Link,
  changes: Settings,
): Effect.Effect<void, TorporError.TorporError> => {
  const record = (accepted: Settings) =>
    Effect.suspend(() => {
      const { permissionMode = accepted.permissionMode } = changes
      const took = permissionMode === (accepted.permissionMode ?? permissionMode)
      if (took) actor.journal.update(Verify.request(actor.thread, changes))
      actor.journal.update({ accepted })
      const kept = `the agent is in permission mode "${accepted.permissionMode}", not "${permissionMode}"`
      return took ? actor.save() : TorporError.invalid(`Thread "${actor.thread.name}": ${kept}.`)
    })
  return Effect.flatMap(explained(actor, within(30)(link.connection.configure(changes))), (accepted) =>
    actor.call(record(accepted)),
  )
}
