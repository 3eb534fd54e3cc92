/** The rules that every automatic unload follows, whichever trigger asks for it. */
import * as Effect from "effect/Effect"
import type { IdleUnload } from "../config/Config.ts"
import type { Runtime } from "../host/Runtime.ts"
import type { Actor } from "../thread/Actor.ts"
import { attempt, type GroupOf, type Outcome } from "../thread/Attempt.ts"
import * as Verdict from "../thread/Verdict.ts"
import type { Trigger } from "./Watch.ts"

/** A host's actors, as the policies see them. */
export interface Roster {
  readonly all: () => ReadonlyArray<Actor>
  readonly groupOf: GroupOf
}

export const settingsOf = (runtime: Runtime): IdleUnload => runtime.config().executionConnections.idleUnload

/** Agents look idle for a moment between two tasks, so nothing is unloaded until it has been silent for this long. */
export const quietMs = (runtime: Runtime): number => Math.min(settingsOf(runtime).idleTimeoutMs, 500)

export type Group = readonly [Actor, ...ReadonlyArray<Actor>]

/**
 * The idle connections, with those that share an agent as one group. A group is as old as its youngest member, which leads
 * it. The one with the oldest real activity comes first.
 */
export const idle = (roster: Roster): ReadonlyArray<Group> => {
  const actors = roster
    .all()
    .filter(({ state }) => state.phase === "loaded" && state.turn === null)
    .sort((a, b) => a.watch.activeAt - b.watch.activeAt)
  const passed = new Set<Actor>()
  return actors.flatMap((actor): ReadonlyArray<Group> => {
    passed.add(actor)
    const others = roster.groupOf(actor).slice(1)
    return others.every((member) => passed.has(member)) ? [[actor, ...others]] : []
  })
}

export type Standing =
  | { readonly _tag: "Ready" }
  /** It may well be safe, so no younger connection goes in its place. */
  | { readonly _tag: "Pending"; readonly at: number }
  /** Passed over until then. With `Infinity`, until the host reports a change. */
  | { readonly _tag: "Blocked"; readonly at: number }

export const standing = (group: ReadonlyArray<Actor>, runtime: Runtime): Standing => {
  const now = runtime.elapsed()
  const latest = (time: (member: Actor) => number) => group.reduce((max, _) => Math.max(max, time(_)), -Infinity)
  if (group.some(({ watch }) => watch.attempting)) return { _tag: "Pending", at: Infinity }
  if (group.some((member) => Verdict.known(member).length > 0 || !Verdict.isAllowlisted(member))) {
    return { _tag: "Blocked", at: Infinity }
  }
  const retryAt = latest(({ watch }) => watch.retryAt)
  if (retryAt > now) return { _tag: group.every(({ watch }) => watch.candidate) ? "Pending" : "Blocked", at: retryAt }
  const quietAt = latest(({ watch }) => Math.max(watch.stirredAt, watch.activeAt)) + quietMs(runtime)
  return quietAt > now ? { _tag: "Pending", at: quietAt } : { _tag: "Ready" }
}

/**
 * Probes a connection and, in `enforce` mode, unloads it if it is safe. With no trigger, it only learns whether it is. It counts as under way from this call on, so
 * run the effect. What stays is asked again after a pause that doubles up to the timeout, within 2 to 30 seconds.
 */
export const nominate = (actor: Actor, roster: Roster, trigger: Trigger | null): Effect.Effect<Outcome> => {
  const { runtime } = actor
  const group = roster.groupOf(actor)
  for (const { watch } of group) watch.attempting = true
  const proceed = () => trigger !== null && settingsOf(runtime).mode === "enforce" && group.every(Verdict.isAllowlisted)

  const remember = (outcome: Outcome) => {
    const longest = Math.min(Math.max(settingsOf(runtime).idleTimeoutMs, 2000), 30_000)
    for (const { watch } of group) {
      watch.candidate = outcome._tag === "Safe" ? trigger : null
      watch.isSafe = outcome._tag === "Safe"
      if (watch.isSafe && trigger === null) continue
      if (outcome._tag === "Closed") watch.forget()
      else if (outcome._tag === "Disturbed") watch.stirredAt = runtime.elapsed()
      else watch.retryAt = runtime.elapsed() + Math.min(quietMs(runtime) * 2 ** ++watch.failures, longest)
    }
  }
  return attempt(actor, roster.groupOf, trigger ?? "cap", proceed).pipe(
    Effect.tap((outcome) => Effect.sync(() => remember(outcome))),
    Effect.ensuring(Effect.sync(() => group.forEach(({ watch }) => (watch.attempting = false)))),
  )
}
