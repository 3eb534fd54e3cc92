/** What a monitor remembers between checks, and the decisions that follow from it. No I/O. */
import type * as Cause from "effect/Cause"
import { outranks, type Tier } from "../Pressure.ts"
import type { PressureEvent } from "../PressureEvent.ts"

/** A streak is reported at 3, 10, 20, 40, 60 and so on, so that lasting pressure does not flood the listeners. */
const isMilestone = (streak: number) => streak === 3 || streak === 10 || (streak > 0 && streak % 20 === 0)

export class Session {
  readonly #cooldownMs: number
  #last: { readonly tier: Tier; readonly startedAt: number } | undefined
  #waiting: Tier | undefined
  #failed = 0
  #ineffective = 0
  #ineffectiveCritical = 0

  constructor(cooldownMs: number) {
    this.#cooldownMs = cooldownMs
  }

  /** A check found `level`. A tier stronger than the last always gets its turn; any other needs rest and a cooldown. */
  observe(level: Tier | "normal", now: number, busy: boolean): void {
    if (level !== "critical") this.#ineffectiveCritical = 0
    if (level === "normal") return
    if (outranks(level, this.#waiting ?? this.#last?.tier) || (!busy && this.#hasCooled(now))) this.#waiting = level
  }

  /** Takes the waiting clean-up, if there is one. The cooldown counts from here, however the clean-up ends. */
  start(now: number): Tier | undefined {
    const tier = this.#waiting
    this.#waiting = undefined
    if (tier !== undefined) this.#last = { tier, startedAt: now }
    return tier
  }

  fail(tier: Tier, cause: Cause.Cause<unknown>): Array<PressureEvent> {
    const consecutive = ++this.#failed
    return isMilestone(consecutive) ? [{ _tag: "memory-cleanup-failed", tier, consecutive, cause }] : []
  }

  /** V8 and libc may keep freed pages, so RSS that does not fall is a diagnostic and never a failure. */
  complete(tier: Tier, before: number | undefined, rss: number | undefined): Array<PressureEvent> {
    this.#failed = 0
    if (before === undefined || rss === undefined) {
      return [{ _tag: "memory-cleanup-completed", tier, freedBytes: undefined }]
    }
    const freedBytes = before - rss
    const effective = freedBytes >= before / 100
    const consecutive = (this.#ineffective = effective ? 0 : this.#ineffective + 1)
    if (tier === "critical") this.#ineffectiveCritical = effective ? 0 : this.#ineffectiveCritical + 1

    const events: Array<PressureEvent> = [{ _tag: "memory-cleanup-completed", tier, freedBytes }]
    if (isMilestone(consecutive))
      events.push({ _tag: "memory-cleanup-ineffective", tier, consecutive, rss, freedBytes })
    return events
  }

  /** From the third critical clean-up in a row that achieves nothing, each doubles the cooldown, up to 64 times. */
  #hasCooled(now: number): boolean {
    const doublings = Math.min(Math.max(this.#ineffectiveCritical - 2, 0), 6)
    return this.#last === undefined || now - this.#last.startedAt >= this.#cooldownMs * 2 ** doublings
  }
}
