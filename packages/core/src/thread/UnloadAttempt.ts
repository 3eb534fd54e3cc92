/** The one way to an ordinary unload, whether a timer, the budget, a user or a stale agent asks for it. */
import * as Effect from "effect/Effect"
import { type Blocker, type Finding, isUnfinished, type Kind } from "../model/Blocker.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { CloseReason } from "../model/Thread.ts"
import { isThread } from "../process/Machine.ts"
import type { Actor } from "./Actor.ts"
import { isLoaded, isUnloading } from "./State.ts"
import * as Verdict from "./Verdict.ts"

export type Outcome =
  /** The close ran. Its receipt says how it ended. */
  | { readonly _tag: "Closed" }
  /** Nothing blocks it, and `proceed` said no. */
  | { readonly _tag: "Safe" }
  | { readonly _tag: "Blocked"; readonly blockers: ReadonlyArray<Blocker> }
  /** Something happened during the probe, so its verdict is void. */
  | { readonly _tag: "Disturbed" }

export type Group = readonly [Actor, ...ReadonlyArray<Actor>]

/** The thread, and then those that must go with it because they share its process. */
export const groupOf = (actor: Actor): Group => {
  const threads = actor.snapshot().link?.process.state().members.filter(isThread) ?? []
  return [
    actor,
    ...threads.flatMap(({ threadId }) => actor.services.actors.get(threadId) ?? []).filter((_) => _ !== actor),
  ]
}

/** Blockers that these reasons ignore. A stale agent is unloaded for a queued message, so that must not block it. */
const overlooked: Partial<Record<CloseReason, ReadonlyArray<Kind>>> = {
  manual: ["not-allowlisted", "pile-up", "nothing-to-free"],
  stale: ["not-allowlisted", "pile-up", "nothing-to-free", "queued"],
  recover: ["not-allowlisted", "pile-up", "nothing-to-free", "unsaved"],
}

/** A member's blocker, as it concerns another thread of its group. */
const ofOther = (member: Actor, blocker: Blocker): Blocker => {
  const thread = member.snapshot().thread.name
  return { ...blocker, thread, detail: `in ${thread}, which shares its agent: ${blocker.detail}` }
}

/**
 * First every member of the group is probed. Then, in one synchronous step and only if none has had any mail since, all are
 * asked to consent. A message that comes before the last of them has consented calls the unload off for all, and a later one
 * waits behind the close.
 */
export const attempt: (actor: Actor, reason: CloseReason, proceed?: () => boolean) => Effect.Effect<Outcome> =
  Effect.fnUntraced(function* (actor, reason, proceed = () => true) {
    const group = groupOf(actor)
    const { link, lastReceipt } = actor.snapshot()
    const mailCounts = group.map((member) => member.snapshot().mailCount)

    /** Unfinished work in another thread of the group always blocks. */
    const blocks = (member: Actor) => (finding: Finding) =>
      !overlooked[reason]?.includes(finding.kind) || (member !== actor && isUnfinished(finding))
    const blockersBy = (find: (member: Actor, index: number) => ReadonlyArray<Blocker>) =>
      group.flatMap((member, index) =>
        find(member, index)
          .filter(blocks(member))
          .map((blocker) => (member === actor ? blocker : ofOther(member, blocker))),
      )

    const verdicts = yield* Effect.forEach(group, Verdict.inspect, { concurrency: "unbounded" })
    // An agent that refused the last unload is asked again.
    const blockers = blockersBy((_, index) => verdicts[index] ?? []).filter(({ kind }) => kind !== "close-refused")
    if (blockers.length > 0) return { _tag: "Blocked", blockers }

    const isUndisturbed = (member: Actor, index: number) => {
      const { phase, mailCount } = member.snapshot()
      const isAtRest = reason === "stale" && member === actor ? isLoaded(phase) : phase._tag === "Loaded"
      // `mailCount` is NaN while mail waits, and so never equal.
      return isAtRest && mailCount === mailCounts[index] && !Verdict.known(member).some(blocks(member))
    }
    if (!group.every(isUndisturbed) || groupOf(actor).length !== group.length) return { _tag: "Disturbed" }
    if (!proceed()) return { _tag: "Safe" }

    link?.process.tell({ _tag: "Drain" })
    if (link?.process.state()._tag !== "Draining") return { _tag: "Disturbed" }
    for (const member of group) member.tell({ _tag: "Unload", plan: { reason, isOrdinary: true } })
    yield* Effect.forEach(group, (member) => Effect.exit(member.until((phase) => !isUnloading(phase))))
    if (actor.snapshot().lastReceipt !== lastReceipt) return { _tag: "Closed" }

    const refusals = blockersBy((member) =>
      Verdict.dated(member, [...Verdict.known(member), ...Verdict.objection(member)]),
    )
    return refusals.length > 0 ? { _tag: "Blocked", blockers: refusals } : { _tag: "Disturbed" }
  })

/** Whether the connection that the thread had, when that was its last receipt, is over. */
export const hasClosedSince = (actor: Actor, receipt: Receipt | undefined): boolean =>
  actor.snapshot().phase._tag === "Unloaded" || actor.snapshot().lastReceipt !== receipt

const RETRY_MS = 50

/**
 * Tries to unload, for `patienceMs` at most, while all that is in the way is of the `transientKinds` kinds. Gives what blocks it in
 * the end, which is nothing once the connection is over.
 */
export const retryWhileTransient: (
  actor: Actor,
  reason: CloseReason,
  options: { readonly patienceMs: number; readonly transientKinds: ReadonlyArray<Kind> },
) => Effect.Effect<ReadonlyArray<Blocker>> = Effect.fnUntraced(function* (
  actor,
  reason,
  { patienceMs, transientKinds },
) {
  const { clock } = actor.services
  const { lastReceipt } = actor.snapshot()
  const deadline = clock.elapsed() + patienceMs
  for (let tries = 0; !hasClosedSince(actor, lastReceipt); tries++) {
    if (tries > 1) yield* Effect.sleep(RETRY_MS)
    // Mail that is still waiting would void the verdict.
    yield* Effect.exit(actor.until(() => true))
    const outcome = yield* attempt(actor, reason)
    if (outcome._tag === "Closed") break
    const blockers = outcome._tag === "Blocked" ? outcome.blockers : []
    if (clock.elapsed() < deadline && blockers.every(({ kind }) => transientKinds.includes(kind))) continue
    return blockers.length > 0 ? blockers : Verdict.dated(actor, [{ kind: "unknown", detail: "it never fell silent" }])
  }
  return []
})
