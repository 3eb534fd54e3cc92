/** One fiber and one mailbox around a thread's machine. Its state is private: others send commands, and see snapshots. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { Signal } from "../adapter/Adapter.ts"
import type { Blocker } from "../model/Blocker.ts"
import { endsTool, type Event, type Request } from "../model/Event.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { Env, Thread } from "../model/Thread.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Command, Reply, Tag } from "./Command.ts"
import * as Actions from "./internal/Actions.ts"
import * as Commands from "./internal/Commands.ts"
import * as Self from "./internal/Self.ts"
import * as Signals from "./internal/Signals.ts"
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
  readonly unsaved: TorporError.TorporError | undefined
  /** The last real activity, and the last mail of any kind, on the monotonic clock. */
  readonly activeAt: number
  readonly lastMailAt: number
  /** Changes with all mail, and is NaN while any waits. Two equal readings prove that nothing happened between them. */
  readonly mailCount: number
  readonly turnsEnded: number
  readonly lastReceipt: Receipt | undefined
  readonly lastRefusal: TorporError.Reason | undefined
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
  /** The environment in which a queued message is to run. */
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

interface Asked<T extends Tag = Tag> {
  readonly command: Command<T>
  readonly reply?: (result: Attempt<Reply<T>>) => void
}

/** Quiet mail changes nothing that an idle verdict rests on. */
type Mail = { readonly isQuiet: boolean } & (
  | { readonly asked: Asked }
  | { readonly signal: Signal; readonly generation: number }
)

const FLUSH_MS = 250
const RETRY_MS = 1000

export interface Made {
  readonly actor: Actor
  /** The actor's fiber. */
  readonly run: Effect.Effect<void>
}

export const make: (services: Services, claim: Claim) => Attempt<Made> = Effect.fnUntraced(function* (services, claim) {
  const { clock, reclaimer } = services
  const mailbox = yield* Queue.unbounded<Mail>()
  const holds = new Set<Blocker>()
  /** Commands that wait for another phase, the one being run included. */
  const waiting = new Set<Asked>()
  const replies: Array<() => void> = []
  let batch: Array<Mail> = []
  let posted = 0
  let handled = 0
  let lastMailAt = clock.elapsed()
  let isNudgeDue = false

  const post = (mail: Mail): void => {
    if (self.ended !== undefined) return "asked" in mail ? mail.asked.reply?.(self.ended) : undefined
    if (!mail.isQuiet) posted++
    Queue.offerUnsafe(mailbox, mail)
  }
  const send = (asked: Asked) => post({ asked, isQuiet: Commands.isQuiet(asked.command) })

  const actor: Actor = {
    services,
    snapshot: () => {
      const { state, journal, stateSince, requests, activeAt, turnsEnded, lastReceipt, lastRefusal, objection } = self
      return {
        ...state,
        ...{ stateSince, requests, holds, activeAt, lastMailAt, turnsEnded, lastReceipt, lastRefusal, objection },
        thread: journal.thread,
        link: linkOf(state.phase),
        turn: turnOf(state.phase),
        unsaved: journal.failure,
        mailCount: posted === handled ? posted : NaN,
      }
    },
    tell: (input) => send({ command: { _tag: "Step", input } }),
    // The mailbox holds commands of every type, and each is only ever answered by its own handler.
    ask: (command) => Effect.callback((reply) => send({ command, reply } as Asked)),
    until: (until) =>
      Effect.suspend(() =>
        until(self.state.phase) && posted === handled ? Effect.void : actor.ask({ _tag: "Wait", until }),
      ),
    emitter: (generation) => (signal) =>
      Self.isCurrent(self, generation)
        ? post({ signal, generation, isQuiet: signal._tag === "Changed" })
        : services.onStale(),
    hold: (kind, detail) => {
      const blocker = { kind, detail, since: clock.now() }
      return Effect.acquireRelease(
        Effect.sync(() => void holds.add(blocker)),
        () => Effect.sync(() => holds.delete(blocker) && reclaimer.onChange()),
      )
    },
    nudge: () => send({ command: { _tag: "Wait", until: () => true } }),
    unsavedEvents: (after) => self.journal.unsaved(after),
    envOf: (messageId) => Self.envOf(self, messageId),
  }
  const [self, firstStep] = yield* Self.load(actor, claim)

  /** A defect quarantines this thread alone. */
  const supervised = Effect.catchCause((cause) =>
    Effect.andThen(
      Effect.logError("A thread's actor failed", cause),
      Actions.quarantine(self, `Torpor itself failed (${Cause.prettyErrors(cause)[0]?.message})`, false),
    ),
  )

  const runWaiting = Effect.gen(function* () {
    const next = () => [...waiting].find(({ command }) => Commands.isDue(command, self.state.phase))
    for (let asked = next(); asked !== undefined && self.ended === undefined; asked = next()) {
      const { command, reply } = asked
      const exit = yield* Effect.exit(Commands.run(self, command))
      waiting.delete(asked)
      replies.push(() => reply?.(exit))
      if (Exit.hasDies(exit)) yield* supervised(exit)
    }
  })

  const nudgeIn = (ms: number) => {
    if (isNudgeDue) return Effect.void
    isNudgeDue = true
    const nudge = Effect.sync(() => {
      isNudgeDue = false
      actor.nudge()
    })
    return Actions.fork(self, Effect.delay(nudge, ms))
  }

  const isUnneeded = () => !claim.isInUse() && Self.holdsNothing(self)
  const letGo = Effect.suspend(() => {
    if (!isUnneeded()) return Effect.void
    return Effect.matchEffect(self.journal.commit({ owner: null }), {
      onSuccess: () =>
        Effect.sync(() => {
          self.ended = TorporError.gone(`Thread "${self.journal.thread.name}" was let go.`)
          claim.onEnd()
        }),
      onFailure: () => nudgeIn(RETRY_MS),
    })
  })

  const handleBatch = Effect.gen(function* () {
    batch = (yield* Queue.takeAll(mailbox)).toReversed()
    const count = batch.filter(({ isQuiet }) => !isQuiet).length
    const { failure } = self.journal
    let mustSave = false
    for (let mail = batch.pop(); mail !== undefined; mail = self.ended === undefined ? batch.pop() : undefined) {
      if ("asked" in mail) waiting.add(mail.asked)
      else if (!Self.isCurrent(self, mail.generation)) services.onStale()
      // Chunks come by the thousand: they only join the journal, and are saved a little later.
      else if (mail.signal._tag === "Update" && !endsTool(mail.signal.update)) {
        Signals.record(self, mail.signal.update)
        continue
      } else yield* supervised(Signals.handle(self, mail.signal))
      yield* runWaiting
      mustSave = true
    }
    // One commit serves the whole batch. A store that has just kept a command waiting is not waited for again.
    const hasJustFailed = self.journal.failure !== undefined && self.journal.failure !== failure
    if (mustSave && !hasJustFailed && self.ended === undefined) yield* supervised(Effect.ignore(Self.save(self)))
    handled += count
    if (count > 0) lastMailAt = clock.elapsed()
    for (const reply of replies.splice(0)) reply()

    if (self.ended === undefined && Queue.sizeUnsafe(mailbox) === 0 && isUnneeded()) yield* claim.exclusively(letGo)
    if (!self.journal.isSaved) yield* nudgeIn(self.journal.failure === undefined ? FLUSH_MS : RETRY_MS)
    services.onEvents(claim.thread.id)
    if (turnOf(self.state.phase) === null) reclaimer.onChange()
  })

  /** Every caller gets an answer, and the connection's pipes are let go. Nothing is signalled. */
  const shutDown = Effect.gen(function* () {
    const error = (self.ended ??= TorporError.gone("The host has stopped."))
    claim.onEnd()
    for (const reply of replies.splice(0)) reply()
    const unread = [...batch, ...(yield* Queue.clear(mailbox))].flatMap((mail) => ("asked" in mail ? [mail.asked] : []))
    for (const { reply } of [...waiting, ...unread]) reply?.(error)
    yield* linkOf(self.state.phase)?.release ?? Effect.void
  })

  const run = Actions.take(self, firstStep).pipe(
    Effect.andThen(
      Effect.whileLoop({ while: () => self.ended === undefined, body: () => handleBatch, step: () => {} }),
    ),
    Effect.ensuring(shutDown),
  )
  return { actor, run }
})
