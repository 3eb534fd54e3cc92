/**
 * The cap and the budget count all of a user's hosts, and each host unloads only its own threads. So before a host applies
 * either, it asks the others what they hold. If what it holds itself has changed, that question makes them look again too.
 */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Usage } from "../model/View.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import { type Group, groupOf } from "../thread/UnloadAttempt.ts"
import type { Context, Peers } from "./Context.ts"
import * as Eligibility from "./Eligibility.ts"
import type { Spares } from "./Spares.ts"
import { watchOf } from "./Watch.ts"

export interface Sharing {
  /** What this host holds, by process tree, with no weights. */
  readonly own: () => ReadonlyMap<ProcessTree, Usage>
  /** What the other hosts hold, as far as that limit counts it. */
  readonly others: (limit: keyof Peers["share"]) => Effect.Effect<ReadonlyArray<Usage>>
}

/** A group's last real activity, on the clock that all hosts share. */
export const activeAt = (group: Group): number => Math.max(...group.map((actor) => actor.snapshot().thread.activeAt))

export const make = (context: Context, spares: Spares): Sharing => {
  const standingOf = (group: Group): Usage["standing"] => {
    const isLoaded = group.every((actor) => actor.snapshot().phase._tag === "Loaded")
    if (!isLoaded || context.settings().mode !== "enforce") return "stays"
    if (Eligibility.standing(context, group)._tag === "Blocked") return "stays"
    return group.every((actor) => watchOf(actor).isSafe) ? "safe" : "unprobed"
  }

  const own: Sharing["own"] = () => {
    const usage = new Map<ProcessTree, Usage>()
    for (const { process } of spares.all())
      usage.set(process.tree, { threads: 0, activeAt: 0, standing: "safe", bytes: 0 })
    for (const actor of context.actors.values()) {
      const { link } = actor.snapshot()
      if (link === undefined || usage.has(link.tree)) continue
      const group = groupOf(actor)
      usage.set(link.tree, { threads: group.length, activeAt: activeAt(group), standing: standingOf(group), bytes: 0 })
    }
    return usage
  }

  let lastTold: ReadonlyArray<Usage> = []
  return {
    own,
    others: (limit) =>
      Effect.suspend(() => {
        const { peers } = context
        if (peers === undefined) return Effect.succeed([])
        const now = [...own().values()]
        const hasChanged = !Equal.equals(now, lastTold)
        const isShared = peers.share[limit]
        lastTold = now
        if (!hasChanged && !isShared) return Effect.succeed([])
        const answers = peers.ask({ weigh: isShared && limit === "budget", hasChanged })
        return isShared ? answers : Effect.as(answers, [])
      }),
  }
}
