/** The rules that every automatic unload follows, whichever trigger asks for it. */
import * as Effect from "effect/Effect"
import { attempt, type Group, groupOf, type Outcome } from "../thread/UnloadAttempt.ts"
import * as Verdict from "../thread/Verdict.ts"
import type { Context } from "./Context.ts"
import { type Trigger, type Watch, watchOf } from "./Watch.ts"

/** Agents look idle for a moment between two tasks, so nothing is unloaded until it has been silent for this long. */
export const quietMs = ({ settings }: Context): number => Math.min(settings().idleTimeoutMs, 500)

/**
 * The idle connections, with those that share an agent as one group. A group is as old as its youngest member, which leads
 * it. The one with the oldest real activity comes first.
 */
export const idleGroups = ({ actors }: Context): ReadonlyArray<Group> => {
  const idle = [...actors.values()]
    .filter((actor) => actor.snapshot().phase._tag === "Loaded" && actor.snapshot().turn === null)
    .map((actor) => ({ actor, activeAt: watchOf(actor).activeAt }))
    .sort((a, b) => a.activeAt - b.activeAt)
  const places = new Map(idle.map(({ actor }, place) => [actor, place]))
  return idle
    .map(({ actor }) => groupOf(actor))
    .filter((group, place) => group.every((member) => (places.get(member) ?? Infinity) <= place))
}

export type Standing =
  | { readonly _tag: "Ready" }
  /** It may well be safe, so no younger connection goes in its place. */
  | { readonly _tag: "Pending"; readonly at: number }
  /** Passed over until then. With `Infinity`, until the host reports a change. */
  | { readonly _tag: "Blocked"; readonly at: number }

export const standing = (context: Context, group: Group): Standing => {
  const now = context.clock.elapsed()
  const watches = group.map(watchOf)
  const latest = (time: (watch: Watch) => number) => Math.max(...watches.map(time))
  if (watches.some(({ isAttempting }) => isAttempting)) return { _tag: "Pending", at: Infinity }
  if (group.some((member) => Verdict.known(member).length > 0 || !Verdict.isAllowlisted(member))) {
    return { _tag: "Blocked", at: Infinity }
  }
  if (context.owner.table.selfTest?.isRunning()) return { _tag: "Pending", at: Infinity }
  const retryAt = latest((watch) => watch.retryAt)
  if (retryAt > now) return { _tag: watches.every(({ candidate }) => candidate) ? "Pending" : "Blocked", at: retryAt }
  const quietAt = latest((watch) => Math.max(watch.lastMailAt, watch.activeAt)) + quietMs(context)
  return quietAt > now ? { _tag: "Pending", at: quietAt } : { _tag: "Ready" }
}

/**
 * Probes a group and, in `enforce` mode, unloads it if it is safe. With no trigger, it only learns whether it is. The attempt
 * counts as under way from this call on, so run the effect. What stays is asked again after a pause that doubles up to the
 * timeout, within 2 to 30 seconds.
 */
export const nominate = (context: Context, group: Group, trigger: Trigger | null): Effect.Effect<Outcome> => {
  const { settings, clock } = context
  // The self-test runs beside everything else, since a wake may be waiting for this call.
  const { selfTest } = context.owner.table
  const due = selfTest?.beginIfDue()
  if (due !== undefined) context.fork(Effect.map(due, context.onChange))
  if (selfTest?.isRunning()) return Effect.succeed({ _tag: "Disturbed" })
  const setAttempting = (value: boolean) => group.forEach((member) => (watchOf(member).isAttempting = value))
  const proceed = () =>
    trigger !== null &&
    settings().mode === "enforce" &&
    group.every((member) => Verdict.isAllowlisted(member) && !watchOf(member).sawWork)

  const remember = (outcome: Outcome) => {
    const now = clock.elapsed()
    if (outcome._tag === "Closed") return group.forEach((member) => watchOf(member).forget())
    if (group.filter((member) => watchOf(member).noticeEndOfWork(Verdict.latest(member), now)).length > 0) return
    const longestPause = Math.min(Math.max(settings().idleTimeoutMs, 2000), 30_000)
    for (const watch of group.map(watchOf)) {
      watch.isSafe = outcome._tag === "Safe"
      watch.candidate = watch.isSafe ? trigger : null
      if (watch.isSafe && trigger === null) continue
      if (outcome._tag === "Disturbed") watch.lastMailAt = now
      else watch.retryAt = now + Math.min(quietMs(context) * 2 ** ++watch.failures, longestPause)
    }
  }
  setAttempting(true)
  return attempt(group[0], trigger ?? "cap", proceed).pipe(
    Effect.tap((outcome) => Effect.sync(() => remember(outcome))),
    Effect.ensuring(Effect.sync(() => setAttempting(false))),
  )
}
