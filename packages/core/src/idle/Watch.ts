import { type Blocker, isWork } from "../model/Blocker.ts"
import type { Inspection } from "../model/View.ts"
import type { Actor, Snapshot } from "../thread/Actor.ts"

export type Trigger = NonNullable<Inspection["candidate"]>

/** What the idle policy remembers of one thread. Its times are on the monotonic clock. */
export class Watch {
  /** The last real activity. */
  activeAt = -Infinity
  /** The last mail of any kind. */
  lastMailAt = -Infinity
  /** After a blocked attempt, the next one waits until then. */
  retryAt = -Infinity
  failures = 0
  isAttempting = false
  candidate: Trigger | null = null
  /** Whether the latest probe found no blocker, with no mail since. */
  isSafe = false
  /** Whether a probe saw work after the last activity. */
  sawWork = false
  #seen: Pick<Snapshot, "activeAt" | "mailCount"> | undefined

  /** Catches up with what has happened to the thread. */
  update({ activeAt, lastMailAt, mailCount, objection }: Snapshot): this {
    if (activeAt !== this.#seen?.activeAt) this.#markActive(activeAt)
    if (mailCount !== this.#seen?.mailCount) {
      this.lastMailAt = Math.max(this.lastMailAt, lastMailAt)
      this.isSafe = false
      // A refused close is mail too, and must not end its own back-off.
      if (objection === undefined) this.retryAt = -Infinity
    }
    this.#seen = { activeAt, mailCount }
    return this
  }

  /** A job ends without a word from the agent, so only a probe can tell. Returns whether one has, which counts as activity. */
  noticeEndOfWork(verdict: ReadonlyArray<Blocker>, now: number): boolean {
    if (verdict.some(({ kind }) => kind === "unknown")) return false
    const isWorking = verdict.some(isWork)
    const hasEnded = this.sawWork && !isWorking
    if (hasEnded) this.#markActive(now)
    this.sawWork = isWorking
    return hasEnded
  }

  /** Drops what earlier attempts concluded. */
  forget(): void {
    this.retryAt = -Infinity
    this.failures = 0
    this.candidate = null
    this.isSafe = false
  }

  #markActive(at: number): void {
    this.activeAt = Math.max(this.activeAt, at)
    this.sawWork = false
    this.forget()
  }
}

const watches = new WeakMap<Actor, Watch>()

/** The thread's watch, up to date. */
export const watchOf = (actor: Actor): Watch => {
  const watch = watches.get(actor) ?? new Watch()
  watches.set(actor, watch)
  return watch.update(actor.snapshot())
}
