/** An actor's private state. Only the files of this folder see it, and only on the actor's own fiber. */
import * as Effect from "effect/Effect"
import * as Ref from "effect/Ref"
import type { Draft, Message, Request } from "../../model/Event.ts"
import type { Receipt } from "../../model/Receipt.ts"
import type { Env, Thread } from "../../model/Thread.ts"
import type { Attempt, Reason, TorporError } from "../../model/TorporError.ts"
import { messageOf } from "../../store/Lookup.ts"
import type { Actor, Claim } from "../Actor.ts"
import * as Machine from "../Machine.ts"
import { linkOf, type Phase, type State } from "../State.ts"
import { Journal } from "./Journal.ts"
import type { Mailbox } from "./Mailbox.ts"

export interface Self {
  readonly actor: Actor
  readonly claim: Omit<Claim, "thread" | "isOrphaned">
  readonly mailbox: Mailbox
  readonly journal: Journal
  /** The generation whose signals count, if any does. */
  readonly generation: Ref.Ref<number | null>
  /** The queued messages and the running one. */
  readonly messages: Map<string, Message>
  readonly requests: Map<string, { readonly request: Request; readonly since: number }>
  state: State
  stateSince: number
  activeAt: number
  turnsEnded: number
  latestSender: Sender
  /** Whether a close has left an approval or a question with nobody to answer it. */
  hasLostRequest: boolean
  lastReceipt?: Receipt
  lastRefusal?: Reason | undefined
  objection?: string | undefined
  /** Once it is set, the actor ends, and every command fails with it. */
  ended?: TorporError
}

interface Sender {
  /** Without one, the host's own. */
  readonly env?: Env | undefined
  /** The request that wakes the thread, if that is no message. */
  readonly cause?: string | undefined
}

/** A dead host may have shown events that it never stored. Their numbers are not used again. */
const SEQ_GAP = 2 ** 20

/** Reads a claimed thread from the store. Gives its state, and the step to take first. */
export const load: (actor: Actor, claim: Claim, mailbox: Mailbox) => Attempt<readonly [Self, Machine.Step]> =
  Effect.fnUntraced(function* (actor, { thread, isOrphaned, ...claim }, mailbox) {
    const { store, clock } = actor.services
    const seq = yield* store.cursor(thread.id, 0)
    const turns = yield* store.openTurns(thread.id)
    const queued = turns.filter(({ state }) => state === "queued")
    const messages = yield* Effect.forEach(queued, (turn) => messageOf(store, thread.id, turn))

    const queue = queued.map(({ id }) => id)
    const phase: Phase =
      thread.state === "unloaded" ? { _tag: "Unloaded" } : { _tag: "Quarantined", link: undefined, turn: null }
    const step: Machine.Step =
      thread.state === "unloaded" || thread.state === "quarantined"
        ? [{ phase, queue, wanted: false }]
        : Machine.adopt(queue, turns.find(({ state }) => state === "submitted")?.id)

    const self: Self = {
      actor,
      claim,
      mailbox,
      journal: new Journal(store, clock.now, thread, seq, isOrphaned ? seq + SEQ_GAP : seq),
      generation: Ref.makeUnsafe<number | null>(null),
      messages: new Map(messages.map((message) => [message.turn, message])),
      requests: new Map(),
      state: step[0],
      stateSince: clock.now(),
      activeAt: clock.elapsed(),
      turnsEnded: 0,
      latestSender: {},
      hasLostRequest: false,
    }
    return [self, step] as const
  })

export const isCurrent = (self: Self, generation: number): boolean => Ref.getUnsafe(self.generation) === generation

export const senderKey = (self: Self, messageId: string | undefined): string => `${self.journal.thread.id} ${messageId}`

/** Marks real activity. */
export const touch = (self: Self): void => {
  const { clock } = self.actor.services
  self.activeAt = clock.elapsed()
  self.objection = undefined
  self.journal.update({ activeAt: clock.now() })
}

export const note = (self: Self, text: string): void => self.journal.append({ type: "note", text })

/** Commits all that is waiting, together with a change and events that take effect only if that succeeds. */
export const save = (self: Self, change?: Partial<Thread>, ...events: ReadonlyArray<Draft>): Attempt<void> =>
  Effect.suspend(() => {
    const { journal } = self
    const lineage = linkOf(self.state.phase)?.tree.lineage()
    if (lineage !== undefined && lineage !== journal.thread.lineage) journal.update({ lineage })
    return journal.commit(change, ...events)
  })
