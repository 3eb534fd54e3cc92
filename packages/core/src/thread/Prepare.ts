/**
 * Makes a connection ready for the next message. What a message does must not depend on whether the thread happened to be
 * unloaded before it, so an agent that differs from a resumed one is unloaded and resumed first.
 */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { attempt } from "./Attempt.ts"
import type { Blocker, Kind } from "../model/Blocker.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Actor, Link } from "./Actor.ts"
import { configure } from "./Configure.ts"
import { isSettled } from "./Machine.ts"
import * as Staleness from "./Staleness.ts"
import * as Verify from "./Verify.ts"

/** Right after a turn, an agent is busy with these for a moment. */
const PASSING: ReadonlyArray<Kind> = ["turn", "tool", "hook", "job", "history-read", "request"]
const PATIENCE_MS = 1000
const RETRY_MS = 50

/** Unloads by the ordinary probe, and gives what prevented that, if anything did. */
const unload = Effect.fnUntraced(function* (actor: Actor, link: Link) {
  const { runtime } = actor
  const deadline = runtime.elapsed() + PATIENCE_MS
  for (let tries = 0; actor.link === link && actor.state.phase !== "quarantined"; tries++) {
    if (tries > 1) yield* Effect.sleep(RETRY_MS)
    // Mail that is still waiting would void the verdict.
    yield* actor.until(isSettled)
    const outcome = yield* attempt(actor, runtime.groupOf, "stale", () => true)
    if (outcome._tag === "Closed") break
    const blockers: ReadonlyArray<Blocker> = outcome._tag === "Blocked" ? outcome.blockers : []
    if (runtime.elapsed() < deadline && blockers.every(({ kind }) => PASSING.includes(kind))) continue
    return blockers.map(({ kind, detail }) => `${kind} (${detail})`).join(", ") || "it never fell silent"
  }
  return undefined
})

/** Returns whether the connection stays. */
const refresh = Effect.fnUntraced(function* (actor: Actor, link: Link, id: string) {
  // The agent was started for this very message.
  if (link.startedFor === id) return true
  const differences = [
    ...Staleness.differences(link.env, actor.envOf(id)),
    ...(Equal.equals(link.identity, actor.thread.identity) ? [] : ["the login"]),
  ]
  const isBehind = yield* link.connection.isBehind ?? Effect.succeed(false)
  if (!isBehind && differences.length === 0) return true

  const obstacle = yield* unload(actor, link)
  if (obstacle === undefined) return false
  if (isBehind) {
    const detail = `another program has added to its conversation, and its agent cannot be restarted to read that: ${obstacle}`
    return yield* TorporError.make(Verify.refusal(actor.thread, "behind", detail))
  }
  const text = `The agent keeps its own environment, which differs from the sender's in ${differences.join(", ")}. It cannot be restarted now: ${obstacle}.`
  yield* actor.call(Effect.sync(() => actor.journal.append({ type: "note", text })))
  return true
})

/** The work of the action `Prepare`. */
export const prepare = (actor: Actor, link: Link, id: string): Effect.Effect<void, TorporError.TorporError> => {
  const applySettings = Effect.suspend(() => {
    const changes = Verify.changesOf(actor.thread, actor.messages.get(id)?.settings ?? {})
    return Object.keys(changes).length === 0 ? Effect.void : configure(actor, link, changes)
  })
  // A later connection prepares for the message anew.
  const report = (error?: TorporError.Reason) =>
    actor.call(Effect.suspend(() => (actor.link === link ? actor.step({ _tag: "Prepared", id, error }) : Effect.void)))

  return refresh(actor, link, id).pipe(
    Effect.flatMap((stays) => (stays ? applySettings : Effect.void)),
    Effect.matchEffect({ onSuccess: () => report(), onFailure: ({ reason }) => report(reason) }),
  )
}
