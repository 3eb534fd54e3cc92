import type { Inspection } from "../model/View.ts"
import type { Blocker } from "../model/Blocker.ts"

export type Trigger = NonNullable<Inspection["candidate"]>

/** What the idle policy remembers of one thread. Its times are on the monotonic clock. */
export class Watch {
  /** The last real activity. */
  activeAt: number
  /** The last mail of any kind. */
  stirredAt: number
  /** After a blocked attempt, the next one waits until then. */
  retryAt = -Infinity
  failures = 0
  attempting = false
  candidate: Trigger | null = null
  /** Whether the latest probe found no blocker, with no mail since. */
  isSafe = false
  /** The latest verdict. A blocker that is found again keeps its time. */
  blockers: ReadonlyArray<Blocker> = []
  /** Whether work was seen after the last activity, so that its end is activity too. */
  sawWork = false
  /** Why the agent refused the last close. */
  objection: string | undefined
  #mail = 0

  constructor(now: number) {
    this.activeAt = this.stirredAt = now
  }

  touch(now: number): void {
    this.activeAt = now
    this.sawWork = false
    this.objection = undefined
    this.forget()
  }

  /** Takes the count of mail handled so far. */
  observe(mail: number, now: number): void {
    if (mail === this.#mail) return
    this.#mail = mail
    this.stirredAt = now
    this.isSafe = false
    // A refused close is mail too, and must not end its own back-off.
    if (this.objection === undefined) this.retryAt = -Infinity
  }

  /** Drops what earlier attempts concluded. */
  forget(): void {
    this.retryAt = -Infinity
    this.failures = 0
    this.candidate = null
    this.isSafe = false
  }
}
