/**
 * Makes a connection ready for the next message. What a message does must not depend on whether the thread happened to be
 * unloaded before it, so an agent that differs from a resumed one is unloaded and resumed first.
 */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Kind } from "../model/Blocker.ts"
import type { Settings } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Actor } from "./Actor.ts"
import * as UnloadAttempt from "./UnloadAttempt.ts"
import { configure } from "./Calls.ts"
import type { Link } from "./Link.ts"
import * as Staleness from "./Staleness.ts"
import { isLoaded } from "./State.ts"
import * as Verify from "./Verify.ts"

/** Right after a turn, an agent is busy with these for a moment. */
const transientKinds: ReadonlyArray<Kind> = ["turn", "tool", "hook", "job", "history-read", "request"]

/** Gives what keeps the agent from being unloaded, or nothing once it is. */
const unload = (actor: Actor) =>
  Effect.map(UnloadAttempt.retryWhileTransient(actor, "stale", { patienceMs: 1000, transientKinds }), (blockers) =>
    blockers.length === 0 ? undefined : blockers.map(({ kind, detail }) => `${kind} (${detail})`).join(", "),
  )

/**
 * An agent that does not know the end of its own history would write over it, with a message or even a change of settings.
 * Returns whether it was unloaded for that.
 */
export const unloadIfBehind: (actor: Actor) => Attempt<boolean> = Effect.fnUntraced(function* (actor) {
  const { phase, link, turn, thread } = actor.snapshot()
  if (!isLoaded(phase) || turn !== null || !(yield* link?.connection.isBehind ?? Effect.succeed(false))) return false
  const obstacle = yield* unload(actor)
  if (obstacle === undefined) return true
  const detail = `another program has added to its conversation, and its agent cannot be restarted to read that: ${obstacle}`
  return yield* Verify.refuse(thread, "behind", detail)
})

/** Returns whether the agent was unloaded, because it differs from the one that this message would have started. */
const unloadIfDifferent = Effect.fnUntraced(function* (actor: Actor, link: Link, id: string) {
  const differences = [
    ...Staleness.differences(link.env, actor.envOf(id)),
    ...(Equal.equals(link.identity, actor.snapshot().thread.identity) ? [] : ["the login"]),
  ]
  if (differences.length === 0) return false
  const obstacle = yield* unload(actor)
  if (obstacle === undefined) return true
  const text = `The agent keeps its own environment, which differs from the sender's in ${differences.join(", ")}. It cannot be restarted now: ${obstacle}.`
  return yield* Effect.as(actor.ask({ _tag: "Note", text }), false)
})

/** The work of the phase `Preparing`. `settings` are the message's own. */
export const prepare = (actor: Actor, link: Link, id: string, settings: Settings): Effect.Effect<void> =>
  Effect.gen(function* () {
    const mayBeStale = link.startedFor !== id
    if (mayBeStale && ((yield* unloadIfBehind(actor)) || (yield* unloadIfDifferent(actor, link, id)))) return
    const changes = Verify.changesOf(actor.snapshot().thread, settings)
    if (Object.keys(changes).length > 0) yield* configure(actor, link, changes)
  }).pipe(
    Effect.match({
      onSuccess: () => actor.tell({ _tag: "Prepared", link }),
      onFailure: ({ reason }) => actor.tell({ _tag: "Prepared", link, error: reason }),
    }),
  )
