import * as Effect from "effect/Effect"
import type { Runtime } from "../host/Runtime.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Alarm } from "./Alarm.ts"
import * as Nominee from "./Nominee.ts"

/**
 * One pass of the idle policy: it nominates what the timeout or the cap makes due, and sets the alarm for the nearest
 * deadline. Attempts are forked, so an agent that does not answer holds up no other.
 */
export const sweep = (runtime: Runtime, roster: Nominee.Roster, alarm: Alarm): void => {
  const { mode, idleTimeoutMs, maxIdleConnections } = Nominee.settingsOf(runtime)
  if (mode === "off") return
  const now = runtime.elapsed()
  const idle = Nominee.idle(roster)
  const visited = new Set<Actor>()
  let excess = idle.length - maxIdleConnections

  // A group is as old as its youngest member, so it is considered when the last of them comes up.
  for (const actor of idle) {
    visited.add(actor)
    const group = roster.groupOf(actor)
    if (!group.every((member) => visited.has(member))) continue

    const timeoutAt = actor.watch.activeAt + idleTimeoutMs
    if (timeoutAt > now) alarm.ringIn(timeoutAt - now)
    const trigger = timeoutAt <= now ? "timeout" : excess > 0 ? "cap" : undefined
    if (trigger === undefined) {
      for (const { watch } of group) if (watch.candidate === "cap") watch.forget()
      continue
    }

    const standing = Nominee.standing(group, runtime)
    if (standing._tag !== "Blocked") excess -= group.length
    if (standing._tag !== "Ready") alarm.ringIn(standing.at - now)
    else runtime.fork(Effect.map(Nominee.nominate(actor, roster, trigger), () => alarm.ringIn(0)))
  }
}
