import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Ref from "effect/Ref"
import * as Scope from "effect/Scope"
import type { Adapter, Connection, Signal } from "../adapter/Adapter.ts"
import type { Runtime } from "../host/Runtime.ts"
import type { Blocker } from "../model/Blocker.ts"
import { Watch } from "../idle/Watch.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import * as TorporError from "../model/TorporError.ts"
import { perform } from "./internal/Actions.ts"
import type { Closing } from "./Closing.ts"
import type { Draft, Message, Request } from "../model/Event.ts"
import type { Journal } from "./internal/Journal.ts"
import * as Machine from "./Machine.ts"
import type { Receipt } from "../model/Receipt.ts"
import * as Signals from "./internal/Signals.ts"
import type { Env, Identity, Thread } from "../model/Thread.ts"

/** What a loaded thread holds. It stays referenced until a receipt is complete. */
export interface Link {
  readonly adapter: Adapter
  readonly connection: Connection
  readonly tree: ProcessTree
  readonly env: Env
  readonly identity: Identity
  /** The message that woke the thread, if one did. */
  readonly startedFor: string | undefined
  readonly scope: Scope.Closeable
  readonly afterTool: Effect.Effect<void>
  /** Whether its tree has been told that a turn is running. */
  isWorking?: boolean
  /** Whether the close has left an approval or a question with nobody to answer it. */
  hasLostRequest?: boolean
  /** Set once its close has begun. */
  closing?: Closing
  /** How the agent went away, once it has. */
  exited?: string
}

interface Job {
  readonly run: Effect.Effect<unknown, unknown>
  /** The job is put aside until the state is so. */
  readonly when?: (state: Machine.State) => boolean
  readonly abort?: (error: TorporError.TorporError) => void
  /** A quiet job changes nothing that the idle verdict rests on. */
  readonly quiet?: boolean
}

type Mail = Job | { readonly generation: number; readonly signal: Signal; readonly quiet: boolean }

const NUDGE: Job = { run: Effect.void, quiet: true }
const FLUSH_MS = 250

/** One fiber and one mailbox around the state machine. Only that fiber writes the state and the journal. */
export class Actor {
  readonly runtime: Runtime
  readonly journal: Journal
  state: Machine.State
  link: Link | undefined
  /** The generation whose callbacks count, if any does. */
  readonly generation: Ref.Ref<number | null> = Ref.makeUnsafe<number | null>(null)
  /** The queued messages and the running one. */
  readonly messages = new Map<string, Message>()
  readonly requests = new Map<string, { readonly request: Request; readonly since: number }>()
  readonly holds = new Set<Blocker>()
  readonly watch: Watch
  /** The environment that each of those messages came with, and that of the latest sender. They are never stored. */
  readonly senders = new Map<string, Env | undefined>()
  env: Env | undefined
  /** When the shown state began. */
  stateSince: number
  turnsEnded = 0
  lastReceipt: Receipt | undefined
  lastRefusal: TorporError.Reason | undefined

  readonly #mailbox: Queue.Queue<Mail>
  readonly #postponed = new Set<Job>()
  /** Callers go on only once their mail is saved and counted. */
  readonly #replies: Array<() => void> = []
  #posted = 0
  #handled = 0
  #flushing = false
  #ended: TorporError.TorporError | undefined

  constructor(runtime: Runtime, journal: Journal, state: Machine.State, mailbox: Queue.Queue<Mail>) {
    this.runtime = runtime
    this.journal = journal
    this.state = state
    this.stateSince = runtime.now()
    this.watch = new Watch(runtime.elapsed())
    this.#mailbox = mailbox
  }

  get thread(): Thread {
    return this.journal.thread
  }

  /** Changes with all mail, and is NaN while any waits. Two equal readings prove that nothing happened between them. */
  get epoch(): number {
    return this.#posted === this.#handled ? this.#posted : NaN
  }

  /** The environment in which a message is to run. One that a dead host had queued gets the latest sender's. */
  envOf(messageId: string | undefined): Env {
    const env = messageId !== undefined && this.senders.has(messageId) ? this.senders.get(messageId) : this.env
    return env ?? this.runtime.environment.current()
  }

  // From any fiber

  /** The callback for one connection. */
  emitter(generation: number): (signal: Signal) => void {
    return (signal) => {
      if (Ref.getUnsafe(this.generation) !== generation) this.runtime.onStale()
      else this.#post({ generation, signal, quiet: signal._tag === "Changed" || signal._tag === "Replayed" })
    }
  }

  tell(input: Machine.Input): void {
    this.#post({ run: this.step(input) })
  }

  /** Has the actor save what is waiting, and see whether it is still needed. */
  nudge(): void {
    this.#post(NUDGE)
  }

  /** Runs an effect on the actor's fiber, between two pieces of mail. It must be quick. */
  call<A, E>(effect: Effect.Effect<A, E>, when?: Job["when"]): Effect.Effect<A, E | TorporError.TorporError> {
    return Effect.callback<A, E | TorporError.TorporError>((resume) => {
      const run = Effect.flatMap(Effect.exit(effect), (exit) => {
        this.#replies.push(() => resume(exit))
        return Exit.hasDies(exit) ? exit : Effect.void
      })
      this.#post({ run, when, abort: resume })
    })
  }

  until(when: (state: Machine.State) => boolean): Effect.Effect<void, TorporError.TorporError> {
    return Effect.suspend(() =>
      when(this.state) && !Number.isNaN(this.epoch) ? Effect.void : this.call(Effect.void, when),
    )
  }

  // On the actor's fiber

  step(input: Machine.Input): Effect.Effect<void> {
    return Effect.suspend(() => {
      const [next, ...actions] = Machine.transition(this.thread.name, this.state, input)
      this.state = next
      const state = Machine.shown(next)
      const { generation } = this.thread
      if (state !== this.thread.state) {
        this.stateSince = this.runtime.now()
        this.journal.update({ state })
        const reason = actions.find((action) => action._tag === "Close")?.plan.reason
        this.journal.append({ type: "state", state, generation, ...(reason && { reason }) })
      }
      return Effect.forEach(actions, (action) => perform(this, action), { discard: true })
    })
  }

  /** Marks real activity. */
  touch(): void {
    this.watch.touch(this.runtime.elapsed())
    this.journal.update({ activeAt: this.runtime.now() })
  }

  save(change?: Partial<Thread>, ...events: ReadonlyArray<Draft>): Effect.Effect<void, TorporError.TorporError> {
    return Effect.suspend(() => {
      const lineage = this.link?.tree.lineage()
      if (lineage !== undefined && lineage !== this.thread.lineage) this.journal.update({ lineage })
      return this.journal.commit(change, ...events)
    })
  }

  quarantine(detail: string, afterCrash: boolean): Effect.Effect<void> {
    return Effect.suspend(() => {
      const since = this.thread.quarantine?.since ?? this.runtime.now()
      this.journal.update({ quarantine: { afterCrash, detail, since } })
      return this.step({ _tag: "Doubt", detail })
    })
  }

  /** Lets go of the connection, and drops its callbacks from now on. It signals nothing. */
  unlink(): Effect.Effect<void> {
    return Effect.flatMap(Ref.set(this.generation, null), () => {
      const { link } = this
      this.link = undefined
      return link === undefined ? Effect.void : (link.closing?.abandon ?? Scope.close(link.scope, Exit.void))
    })
  }

  /** Forks slow work, which reports back through the mailbox. Its defects are handled like the actor's own. */
  fork(work: Effect.Effect<unknown, TorporError.TorporError>): Effect.Effect<void> {
    const report = (defect: unknown) => Effect.sync(() => this.#post({ run: Effect.die(defect) }))
    return Effect.asVoid(Effect.forkChild(Effect.catchDefect(Effect.ignore(work), report), { startImmediately: true }))
  }

  /** Ends the actor after the current piece of mail. Later calls fail with the error. */
  end(error: TorporError.TorporError): void {
    this.#ended ??= error
  }

  /** The actor's fiber. `rest` runs whenever the mailbox is empty, and may end it. */
  run(rest: Effect.Effect<void>): Effect.Effect<void> {
    let batch: Array<Mail> = []
    return Effect.gen({ self: this }, function* () {
      while (this.#ended === undefined) {
        batch = (yield* Queue.takeAll(this.#mailbox)).toReversed()
        const handled = this.#handled + batch.filter(({ quiet }) => !quiet).length
        const { failure } = this.journal
        let isDue = false
        for (let mail = batch.at(-1); mail !== undefined && this.#ended === undefined; mail = batch.at(-1)) {
          const job = "signal" in mail ? this.#receive(mail.generation, mail.signal) : mail
          if (job !== undefined) yield* this.#handle(job)
          isDue ||= job !== undefined
          batch.pop()
        }
        // One commit serves the whole batch. A store that has just kept a job waiting is not waited for again.
        const hasJustFailed = this.journal.failure !== undefined && this.journal.failure !== failure
        if (isDue && !hasJustFailed) yield* this.#handle({ run: Effect.ignore(this.save()) })
        this.#handled = handled
        this.#reply()
        if (this.#ended === undefined && Queue.sizeUnsafe(this.#mailbox) === 0) yield* rest
        if (!this.journal.isSaved) yield* this.#flushSoon()
        this.watch.observe(this.#handled, this.runtime.elapsed())
        this.runtime.onEvents(this.thread.id)
        if (this.state.turn === null) this.runtime.onChange()
      }
    }).pipe(Effect.ensuring(Effect.suspend(() => this.#dissolve(batch))))
  }

  #post(mail: Mail): void {
    if (this.#ended !== undefined) return "abort" in mail ? mail.abort?.(this.#ended) : undefined
    if (!mail.quiet) this.#posted++
    Queue.offerUnsafe(this.#mailbox, mail)
  }

  #reply(): void {
    for (const reply of this.#replies.splice(0)) reply()
  }

  #receive(generation: number, signal: Signal): Job | undefined {
    if (generation !== Ref.getUnsafe(this.generation)) this.runtime.onStale()
    // Chunks come by the thousand: they only join the journal, and are saved in batches.
    else if (signal._tag === "Update" && !Signals.endsTool(signal.update)) Signals.record(this, signal.update)
    else return { run: Effect.suspend(() => Signals.handle(this, signal)) }
    return undefined
  }

  /** Runs a job, and then the postponed jobs whose time has come. A defect quarantines this thread alone. */
  #handle(first: Job): Effect.Effect<void> {
    const next = () => {
      if (this.#ended === undefined) for (const job of this.#postponed) if (job.when?.(this.state) ?? true) return job
      return undefined
    }
    const supervise = (cause: Cause.Cause<unknown>) =>
      Effect.logError("A thread's actor failed", cause).pipe(
        Effect.andThen(this.quarantine(`Torpor itself failed (${Cause.prettyErrors(cause)[0]?.message})`, false)),
      )
    this.#postponed.add(first)
    return Effect.gen({ self: this }, function* () {
      for (let job = next(); job !== undefined; job = next()) {
        yield* Effect.catchCause(job.run, supervise)
        this.#postponed.delete(job)
      }
    })
  }

  #flushSoon(): Effect.Effect<void> {
    if (this.#flushing) return Effect.void
    this.#flushing = true
    const flush = Effect.sync(() => {
      this.#flushing = false
      this.nudge()
    })
    return this.fork(Effect.delay(flush, this.journal.failure === undefined ? FLUSH_MS : FLUSH_MS * 4))
  }

  #dissolve(unhandled: ReadonlyArray<Mail>): Effect.Effect<void> {
    const error = (this.#ended ??= TorporError.gone("The host has stopped."))
    return Effect.gen({ self: this }, function* () {
      this.#reply()
      for (const mail of [...this.#postponed, ...unhandled, ...(yield* Queue.clear(this.#mailbox))]) {
        if ("abort" in mail) mail.abort?.(error)
      }
      yield* this.unlink()
    })
  }
}

export const make = (runtime: Runtime, journal: Journal, state: Machine.State): Effect.Effect<Actor> =>
  Effect.map(Queue.unbounded<Mail>(), (mailbox) => new Actor(runtime, journal, state, mailbox))
