import * as Effect from "effect/Effect"
import type { Runtime } from "../host/Runtime.ts"
import type { Alarm } from "./Alarm.ts"
import * as Nominee from "./Eligibility.ts"

/**
 * One pass of the idle policy: it nominates what the timeout or the cap makes due, and sets the alarm for the nearest
 * deadline. Attempts are forked, so an agent that does not answer holds up no other.
 *
 * The cap counts only connections that could be unloaded, and only a probe tells that. So one goes for the cap when as
 * many younger ones as the cap allows have been found safe.
 */
export const sweep = (runtime: Runtime, roster: Nominee.Roster, alarm: Alarm): void => {
  const { mode, idleTimeoutMs, maxIdleConnections } = Nominee.settingsOf(runtime)
  if (mode === "off") return
  const now = runtime.elapsed()
  const idle = Nominee.idle(roster).map((group) => ({ group, standing: Nominee.standing(group, runtime) }))
  const unblocked = idle.flatMap(({ group, standing }) => (standing._tag === "Blocked" ? [] : group))
  let youngerAndSafe = 0

  for (const { group, standing } of idle.toReversed()) {
    const [actor] = group
    const timeoutAt = actor.watch.activeAt + idleTimeoutMs
    if (timeoutAt > now) alarm.ringIn(timeoutAt - now)
    const trigger = timeoutAt <= now ? "timeout" : youngerAndSafe + group.length > maxIdleConnections ? "cap" : null
    const isSafe = standing._tag !== "Blocked" && group.every(({ watch }) => watch.isSafe)
    if (isSafe) youngerAndSafe += group.length

    if (trigger === null) {
      for (const { watch } of group) if (watch.candidate === "cap") watch.forget()
      // One that was blocked may no longer be, and then it counts again.
      const mayMatter = unblocked.length + (standing._tag === "Blocked" ? group.length : 0) > maxIdleConnections
      if (isSafe || !mayMatter) continue
    }
    if (standing._tag !== "Ready") alarm.ringIn(standing.at - now)
    else runtime.fork(Effect.map(Nominee.nominate(actor, roster, trigger), () => alarm.ringIn(0)))
  }
}
