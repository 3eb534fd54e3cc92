import * as Effect from "effect/Effect"
import type { Usage } from "../model/View.ts"
import type { Alarm } from "./Alarm.ts"
import type { Context } from "./Context.ts"
import * as Eligibility from "./Eligibility.ts"
import { activeAt } from "./Sharing.ts"
import { watchOf } from "./Watch.ts"

/**
 * One pass of the idle policy: it nominates what the timeout or the cap makes due, and sets the alarm for the nearest
 * deadline. Attempts are forked, so an agent that does not answer holds up no other.
 *
 * The cap counts only connections that could be unloaded, and only a probe tells that. So one goes for the cap when as
 * many younger ones as the cap allows have been found safe, in this host or in `others`.
 */
export const sweep = (context: Context, alarm: Alarm, others: ReadonlyArray<Usage>): void => {
  const { mode, idleTimeoutMs, maxIdleConnections } = context.settings()
  if (mode === "off") return
  const now = context.clock.elapsed()
  const idle = Eligibility.idleGroups(context).map((group) => ({
    group,
    standing: Eligibility.standing(context, group),
  }))
  const unblocked = idle.flatMap(({ group, standing }) => (standing._tag === "Blocked" ? [] : group))
  const count = (usage: ReadonlyArray<Usage>) => usage.reduce((sum, { threads }) => sum + threads, 0)
  const unblockedInAll = unblocked.length + count(others.filter(({ standing }) => standing !== "stays"))
  const safeElsewhere = others.filter(({ standing }) => standing === "safe")
  let youngerAndSafe = 0

  for (const { group, standing } of idle.toReversed()) {
    const watches = group.map(watchOf)
    const timeoutAt = watchOf(group[0]).activeAt + idleTimeoutMs
    if (timeoutAt > now) alarm.ringIn(timeoutAt - now)
    const youngerElsewhere = count(safeElsewhere.filter((other) => other.activeAt > activeAt(group)))
    const trigger =
      timeoutAt <= now
        ? "timeout"
        : youngerAndSafe + youngerElsewhere + group.length > maxIdleConnections
          ? "cap"
          : null
    const isSafe = standing._tag !== "Blocked" && watches.every((watch) => watch.isSafe)
    if (isSafe) youngerAndSafe += group.length

    if (trigger === null) {
      for (const watch of watches) if (watch.candidate === "cap") watch.forget()
      // One that was blocked may no longer be, and then it counts again.
      const mayMatter = unblockedInAll + (standing._tag === "Blocked" ? group.length : 0) > maxIdleConnections
      if (isSafe || !mayMatter) continue
    }
    if (standing._tag !== "Ready") alarm.ringIn(standing.at - now)
    else context.fork(Effect.map(Eligibility.nominate(context, group, trigger), () => alarm.ringIn(0)))
  }
}
