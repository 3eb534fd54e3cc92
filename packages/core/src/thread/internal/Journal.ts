import * as Effect from "effect/Effect"
import type { Store } from "../../store/Store.ts"
import type { Attempt, TorporError } from "../../model/TorporError.ts"
import * as Chunks from "../../model/Chunks.ts"
import type { Draft, Event } from "../../model/Event.ts"
import type { Receipt } from "../../model/Receipt.ts"
import type { Thread } from "../../model/Thread.ts"

/**
 * A thread's record and history on their way to the store. What a commit fails to write is kept for the next one.
 * Only the thread's actor writes, so nothing changes during a commit.
 */
export class Journal {
  thread: Thread
  /** Why the last commit failed, until one succeeds. */
  failure: TorporError | undefined
  readonly #store: Store["Service"]
  readonly #now: () => number
  #stored: Thread
  #storedSeq: number
  #seq: number
  /** The last event that a reader may have seen. */
  #shownSeq = 0
  #events: Array<Event> = []
  #receipts: Array<Receipt> = []

  /** The first event is numbered after `seq`, which may lie beyond the last one stored. */
  constructor(store: Store["Service"], now: () => number, thread: Thread, storedSeq: number, seq: number) {
    this.#store = store
    this.#now = now
    this.thread = this.#stored = thread
    this.#storedSeq = storedSeq
    this.#seq = seq
  }

  get seq(): number {
    return this.#seq
  }

  get isSaved(): boolean {
    const waiting = this.#events.length + this.#receipts.length
    return this.thread === this.#stored && waiting === 0 && this.failure === undefined
  }

  update(change: Partial<Thread>): void {
    this.thread = { ...this.thread, ...change }
  }

  /** A chunk joins the one before it if no reader has seen that yet, so a burst costs a few events and not thousands. */
  append(draft: Draft): void {
    const last = this.#events.at(-1)
    if (draft.type === "update" && last?.type === "update" && last.seq > this.#shownSeq && last.turn === draft.turn) {
      const update = Chunks.join(last.update, draft.update)
      if (update !== undefined) return void this.#events.splice(-1, 1, { ...last, update })
    }
    this.#events.push({ ...draft, seq: ++this.#seq, at: this.#now() })
  }

  addReceipt(receipt: Receipt): void {
    this.#receipts.push(receipt)
  }

  /** The events after `seq`, or `undefined` if the first of them is to be read from the store. */
  unsaved(after: number): ReadonlyArray<Event> | undefined {
    if (after < this.#storedSeq) return undefined
    this.#shownSeq = this.#seq
    return this.#events.slice(Math.max(0, this.#events.length - (this.#seq - after)))
  }

  /** Commits all that is waiting, together with a change and events that take effect only if it succeeds. */
  commit(change?: Partial<Thread>, ...drafts: ReadonlyArray<Draft>): Attempt<void> {
    return Effect.suspend(() => {
      if (this.isSaved && change === undefined && drafts.length === 0) return Effect.void
      const thread = { ...this.thread, ...change }
      const added = drafts.map((draft, i) => ({ ...draft, seq: this.#seq + 1 + i, at: this.#now() }))
      const events = [...this.#events, ...added]
      return this.#store.commit({ fence: this.#stored, thread, events, receipts: this.#receipts }).pipe(
        Effect.map(() => {
          this.thread = this.#stored = thread
          this.#storedSeq = events.at(-1)?.seq ?? this.#storedSeq
          this.#seq = Math.max(this.#seq, this.#storedSeq)
          this.#events = []
          this.#receipts = []
          this.failure = undefined
        }),
        Effect.tapError((error) => Effect.sync(() => (this.failure = error))),
        Effect.uninterruptible,
      )
    })
  }

  /** Deletes the thread and its history. */
  erase(): Attempt<void> {
    return Effect.suspend(() => this.#store.remove(this.thread.id, this.#stored))
  }
}
