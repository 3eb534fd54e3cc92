/** The actor's fiber. It takes its mail in batches, and makes one commit for each. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import type { Signal } from "../../adapter/Adapter.ts"
import { endsTool } from "../../model/Event.ts"
import { type Attempt, gone } from "../../model/TorporError.ts"
import type { Command, Reply, Tag } from "../Command.ts"
import { dispose } from "../Link.ts"
import type { Step } from "../Machine.ts"
import { isSettled, linkOf, type Phase, turnOf } from "../State.ts"
import * as Actions from "./Actions.ts"
import * as Commands from "./Commands.ts"
import { isCurrent, save, type Self } from "./Self.ts"
import * as Signals from "./Signals.ts"

export interface Asked<T extends Tag = Tag> {
  readonly command: Command<T>
  readonly reply?: (result: Attempt<Reply<T>>) => void
}

type Mail = Asked | { readonly signal: Signal; readonly generation: number }

export interface Mailbox {
  readonly queue: Queue.Queue<Mail>
  /** What is left of the batch in hand, the next one last. */
  batch: Array<Mail>
  /** Commands that wait for another phase, the one being run included. */
  readonly waiting: Set<Asked>
  /** The replies that wait for the batch's commit. */
  readonly replies: Array<() => void>
  /** Quiet mail is not counted. */
  posted: number
  handled: number
  lastMailAt: number
  isNudgeDue: boolean
}

const FLUSH_MS = 250
const RETRY_MS = 1000

export const make = (now: number): Effect.Effect<Mailbox> =>
  Effect.map(Queue.unbounded<Mail>(), (queue) => {
    return {
      queue,
      batch: [],
      waiting: new Set(),
      replies: [],
      posted: 0,
      handled: 0,
      lastMailAt: now,
      isNudgeDue: false,
    }
  })

/** Quiet mail changes nothing that an idle verdict rests on. */
const isQuiet = (mail: Mail): boolean =>
  "signal" in mail ? mail.signal._tag === "Changed" : mail.command._tag === "Wait" || mail.command._tag === "Save"

/** Each commit holds up the message on its way. So what this mail changed may wait for a commit that is about to come. */
const joinsNextCommit = (mail: Mail, phase: Phase): boolean => {
  if ("command" in mail) return mail.command._tag === "Verify" && phase._tag === "Preparing"
  const { _tag, ...changes } = mail.signal
  return turnOf(phase) !== null && _tag === "Changed" && Object.keys(changes).every((key) => key === "checkpoint")
}

export const post = ({ mailbox, ended }: Self, mail: Mail): void => {
  if (ended !== undefined) return "command" in mail ? mail.reply?.(ended) : undefined
  if (!isQuiet(mail)) mailbox.posted++
  Queue.offerUnsafe(mailbox.queue, mail)
}

/** A defect quarantines this thread alone. */
const supervised = <E>(self: Self, effect: Effect.Effect<unknown, E>) =>
  Effect.catchCause(effect, (cause) =>
    Effect.andThen(
      Effect.logError("A thread's actor failed", cause),
      Actions.quarantine(self, `Torpor itself failed (${Cause.prettyErrors(cause)[0]?.message})`, false),
    ),
  )

const runWaiting = Effect.fnUntraced(function* (self: Self) {
  const { waiting, replies } = self.mailbox
  const next = () => [...waiting].find(({ command }) => Commands.isDue(command, self.state.phase))
  for (let asked = next(); asked !== undefined && self.ended === undefined; asked = next()) {
    const { command, reply } = asked
    const exit = yield* Effect.exit(Commands.run(self, command))
    waiting.delete(asked)
    replies.push(() => reply?.(exit))
    if (Exit.hasDies(exit)) yield* supervised(self, exit)
  }
})

const nudgeIn = (self: Self, ms: number) => {
  if (self.mailbox.isNudgeDue) return Effect.void
  self.mailbox.isNudgeDue = true
  const nudge = () => {
    self.mailbox.isNudgeDue = false
    self.actor.nudge()
  }
  return Actions.fork(self, Effect.map(Effect.sleep(ms), nudge))
}

const isUnneeded = ({ state: { phase }, journal, claim }: Self) =>
  isSettled(phase) && linkOf(phase) === undefined && journal.isSaved && !claim.isInUse()

const letGo = Effect.fnUntraced(function* (self: Self) {
  if (!isUnneeded(self)) return
  if (yield* Effect.isFailure(self.journal.commit({ owner: null }))) return yield* nudgeIn(self, RETRY_MS)
  self.ended = gone(`Thread "${self.journal.thread.name}" was let go.`)
  self.claim.onEnd()
})

const handleBatch = Effect.fnUntraced(function* (self: Self, mails: ReadonlyArray<Mail>) {
  const { mailbox, journal } = self
  const { services } = self.actor
  const batch = (mailbox.batch = mails.toReversed())
  const count = batch.filter((mail) => !isQuiet(mail)).length
  const { failure } = journal
  let mustSave = false
  for (let mail = batch.pop(); mail !== undefined; mail = self.ended === undefined ? batch.pop() : undefined) {
    if ("command" in mail) mailbox.waiting.add(mail)
    else if (!isCurrent(self, mail.generation)) services.onStale()
    // Chunks come by the thousand: they only join the journal, and are saved a little later.
    else if (mail.signal._tag === "Update" && !endsTool(mail.signal.update)) {
      Signals.record(self, mail.signal.update)
      continue
    } else yield* supervised(self, Signals.handle(self, mail.signal))
    yield* runWaiting(self)
    mustSave ||= !joinsNextCommit(mail, self.state.phase)
  }
  // A store that has just kept a command waiting is not waited for again.
  const hasJustFailed = journal.failure !== undefined && journal.failure !== failure
  if (mustSave && !hasJustFailed && self.ended === undefined) yield* supervised(self, Effect.ignore(save(self)))
  mailbox.handled += count
  if (count > 0) mailbox.lastMailAt = services.clock.elapsed()
  for (const reply of mailbox.replies.splice(0)) reply()

  const mayLetGo = self.ended === undefined && Queue.sizeUnsafe(mailbox.queue) === 0 && isUnneeded(self)
  if (mayLetGo) yield* self.claim.exclusively(letGo(self))
  if (!journal.isSaved) yield* nudgeIn(self, journal.failure === undefined ? FLUSH_MS : RETRY_MS)
  services.onEvents(journal.thread.id)
  if (turnOf(self.state.phase) === null) services.reclaimer.onChange()
})

/** Every caller gets an answer, and the connection's pipes are let go. Nothing is signalled. */
const shutDown = Effect.fnUntraced(function* (self: Self) {
  const { queue, batch, waiting, replies } = self.mailbox
  const error = (self.ended ??= gone("The host has stopped."))
  self.claim.onEnd()
  for (const reply of replies.splice(0)) reply()
  for (const mail of [...waiting, ...batch, ...(yield* Queue.clear(queue))]) if ("command" in mail) mail.reply?.(error)
  const link = linkOf(self.state.phase)
  if (link !== undefined) yield* dispose(link)
})

export const run: (self: Self, first: Step) => Effect.Effect<void> = Effect.fnUntraced(
  function* (self: Self, first: Step) {
    yield* Actions.take(self, first)
    while (self.ended === undefined) yield* handleBatch(self, yield* Queue.takeAll(self.mailbox.queue))
  },
  (loop, self) => Effect.onExit(loop, () => shutDown(self)),
)
