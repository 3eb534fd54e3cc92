/** One fiber and one mailbox around a thread's machine. Its state is private: others send commands, and see snapshots. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Signal } from "../adapter/Adapter.ts"
import type { Blocker } from "../model/Blocker.ts"
import type { Event, Request } from "../model/Event.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { Env, Thread } from "../model/Thread.ts"
import type { Attempt, Reason, TorporError } from "../model/TorporError.ts"
import type { Command, Reply, Tag } from "./Command.ts"
import * as Mailbox from "./internal/Mailbox.ts"
import * as Self from "./internal/Self.ts"
import type { Link } from "./Link.ts"
import type { Input } from "./Machine.ts"
import type { Services } from "./Services.ts"
import { linkOf, type Phase, type State, type Turn, turnOf } from "./State.ts"

export interface Snapshot extends State {
  readonly thread: Thread
  readonly link: Link | undefined
  readonly turn: Turn | null
  /** When the state that users see began, in epoch milliseconds. */
  readonly stateSince: number
  readonly requests: ReadonlyMap<string, { readonly request: Request; readonly since: number }>
  readonly holds: ReadonlySet<Blocker>
  /** Why the last write to the store failed, until one succeeds. */
  readonly unsaved: TorporError | undefined
  /** The last real activity, and the last mail of any kind, on the monotonic clock. */
  readonly activeAt: number
  readonly lastMailAt: number
  /** Changes with all mail, and is NaN while any waits. Two equal readings prove that nothing happened between them. */
  readonly mailCount: number
  readonly turnsEnded: number
  readonly lastReceipt: Receipt | undefined
  readonly lastRefusal: Reason | undefined
  /** Why the agent refused the last unload, until the next activity. */
  readonly objection: string | undefined
}

export interface Actor {
  readonly services: Services
  readonly snapshot: () => Snapshot
  readonly tell: (input: Input) => void
  /** The reply comes once the command's effects are in the store, if the store takes them. */
  readonly ask: <T extends Tag>(command: Command<T> & { readonly _tag: T }) => Attempt<Reply<T>>
  readonly until: (test: (phase: Phase) => boolean) => Attempt<void>
  /** The callback for the signals of one connection. */
  readonly emitter: (generation: number) => (signal: Signal) => void
  /** Keeps the thread from being unloaded until the Scope closes. It is no activity. */
  readonly hold: (kind: "history-read" | "request", detail: string) => Effect.Effect<void, never, Scope.Scope>
  /** Has the actor save what is waiting, and see whether it is still needed. */
  readonly nudge: () => void
  /** The events after that one, or `undefined` if the first of them is to be read from the store. */
  readonly unsavedEvents: (after: number) => ReadonlyArray<Event> | undefined
  /** The environment in which a queued message is to run. One that another host had queued gets the latest sender's. */
  readonly envOf: (messageId: string | undefined) => Env
}

/** The host's claim on the thread. The actor gives it up when it holds nothing, and nobody is using it. */
export interface Claim {
  readonly thread: Thread
  /** Whether the thread was taken from a dead host. */
  readonly isOrphaned: boolean
  readonly isInUse: () => boolean
  /** Runs an effect while nobody can begin to use the thread. */
  readonly exclusively: (effect: Effect.Effect<void>) => Effect.Effect<void>
  readonly onEnd: () => void
}

export interface Made {
  readonly actor: Actor
  /** The actor's fiber. */
  readonly run: Effect.Effect<void>
}

export const make: (services: Services, claim: Claim) => Attempt<Made> = Effect.fnUntraced(function* (services, claim) {
  const { clock, reclaimer } = services
  const holds = new Set<Blocker>()
  const actor: Actor = {
    services,
    snapshot: () => {
      const { state, journal, mailbox } = self
      return {
        phase: state.phase,
        queue: state.queue,
        wanted: state.wanted,
        thread: journal.thread,
        link: linkOf(state.phase),
        turn: turnOf(state.phase),
        stateSince: self.stateSince,
        requests: self.requests,
        holds,
        unsaved: journal.failure,
        activeAt: self.activeAt,
        lastMailAt: mailbox.lastMailAt,
        mailCount: mailbox.posted === mailbox.handled ? mailbox.posted : NaN,
        turnsEnded: self.turnsEnded,
        lastReceipt: self.lastReceipt,
        lastRefusal: self.lastRefusal,
        objection: self.objection,
      }
    },
    tell: (input) => Mailbox.post(self, { command: { _tag: "Step", input } }),
    // The mailbox holds commands of every type, and each is only ever answered by its own handler.
    ask: (command) => Effect.callback((reply) => Mailbox.post(self, { command, reply } as Mailbox.Asked)),
    until: (until) =>
      Effect.suspend(() => {
        const { phase, mailCount } = actor.snapshot()
        return until(phase) && !Number.isNaN(mailCount) ? Effect.void : actor.ask({ _tag: "Wait", until })
      }),
    emitter: (generation) => (signal) =>
      Self.isCurrent(self, generation) ? Mailbox.post(self, { signal, generation }) : services.onStale(),
    hold: (kind, detail) => {
      const blocker = { kind, detail, since: clock.now() }
      return Effect.acquireRelease(
        Effect.sync(() => void holds.add(blocker)),
        () => Effect.sync(() => holds.delete(blocker) && reclaimer.onChange()),
      )
    },
    nudge: () => Mailbox.post(self, { command: { _tag: "Wait", until: () => true } }),
    unsavedEvents: (after) => self.journal.unsaved(after),
    envOf: (messageId) =>
      (services.senders.get(Self.senderKey(self, messageId)) ?? self.latestSender).env ??
      services.environment.current(),
  }
  const [self, firstStep] = yield* Self.load(actor, claim, yield* Mailbox.make(clock.elapsed()))

  return { actor, run: Mailbox.run(self, firstStep) }
})
