import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Actor } from "./Actor.ts"
import type { CloseReason } from "../model/Thread.ts"
import { type Blocker, type Finding, isUnfinished, type Kind } from "../model/Blocker.ts"
import * as Verdict from "./Verdict.ts"

export type Outcome =
  /** The close ran. Its receipt says how it ended. */
  | { readonly _tag: "Closed" }
  /** Nothing blocks it, and `proceed` said no. */
  | { readonly _tag: "Safe" }
  | { readonly _tag: "Blocked"; readonly blockers: ReadonlyArray<Blocker> }
  /** Something happened during the probe, so its verdict is void. */
  | { readonly _tag: "Disturbed" }

/** The threads that must go with this one, because they share its processes. It is the first of them. */
export type GroupOf = (actor: Actor) => ReadonlyArray<Actor>

/** What keeps a timer from unloading, and not a user who asks for it. A stale agent goes for the very message that waits. */
const overlooked: Partial<Record<CloseReason, ReadonlyArray<Kind>>> = {
  manual: ["not-allowlisted", "pile-up"],
  stale: ["not-allowlisted", "pile-up", "queued"],
  recover: ["not-allowlisted", "pile-up", "unsaved"],
}

const isWanted = ({ state, holds }: Actor): boolean =>
  (state.wanted && state.queue.length > 0) || [...holds].some(({ kind }) => kind === "request")

/** Gives `false` to all as soon as one member does not consent. Once all have, it gives whether none is wanted meanwhile. */
const unanimity = (group: ReadonlyArray<Actor>, callsOff: (member: Actor) => boolean) => {
  const result = Deferred.makeUnsafe<boolean>()
  let size = group.length
  return (consent: boolean) =>
    Effect.suspend(() => {
      if (!consent || --size === 0) Deferred.doneUnsafe(result, Effect.succeed(consent && !group.some(callsOff)))
      return Deferred.await(result)
    })
}

/**
 * The one way to an ordinary unload, in two phases. First every member is probed. Then, in one synchronous step and only
 * if no member has had any mail since, all are told to close. A message that comes before the last of them has
 * consented calls it off for all, and a later one waits behind the close.
 */
export const attempt: (
  actor: Actor,
  groupOf: GroupOf,
  reason: CloseReason,
  proceed: () => boolean,
) => Effect.Effect<Outcome> = Effect.fnUntraced(function* (actor, groupOf, reason, proceed) {
  const group = groupOf(actor)
  const before = group.map(({ epoch, watch }) => ({ epoch, activeAt: watch.activeAt }))
  const verdicts = yield* Effect.forEach(group, Verdict.judge, { concurrency: "unbounded" })

  const counts = (member: Actor) => (finding: Finding) =>
    finding.kind !== "close-refused" &&
    !(overlooked[reason]?.includes(finding.kind) && (member === actor || !isUnfinished(finding)))
  const blockers = group.flatMap((member, i) =>
    Verdict.seenFrom(actor, member, (verdicts[i] ?? []).filter(counts(member))),
  )
  if (blockers.length > 0) return { _tag: "Blocked", blockers }

  const isStill = (member: Actor, i: number) =>
    member.state.phase === "loaded" &&
    member.epoch === before[i]?.epoch &&
    member.watch.activeAt === before[i].activeAt &&
    !Verdict.known(member).some(counts(member))
  if (!group.every(isStill) || groupOf(actor).length !== group.length) return { _tag: "Disturbed" }
  if (!proceed()) return { _tag: "Safe" }

  const plan = {
    reason,
    agree: unanimity(group, (member) => isWanted(member) && !(reason === "stale" && member === actor)),
  }
  const { lastReceipt } = actor
  for (const member of group) member.tell({ _tag: "Unload", plan })
  yield* Effect.forEach(group, (member) => Effect.ignore(member.until(({ phase }) => phase !== "unloading")))
  if (actor.lastReceipt !== lastReceipt) return { _tag: "Closed" }

  const refusals = group.flatMap((member) => {
    const { objection } = member.watch
    const found =
      objection === undefined
        ? Verdict.known(member).filter(counts(member))
        : [{ kind: "close-refused" as const, detail: objection }]
    return Verdict.seenFrom(actor, member, Verdict.dated(member, found))
  })
  return refusals.length > 0 ? { _tag: "Blocked", blockers: refusals } : { _tag: "Disturbed" }
})
