import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Roster } from "../idle/Eligibility.ts"
import * as Actor from "../thread/Actor.ts"
import type { Message } from "../model/Event.ts"
import { Journal } from "../thread/internal/Journal.ts"
import * as Machine from "../thread/Machine.ts"
import type { Thread } from "../model/Thread.ts"
import * as TorporError from "../model/TorporError.ts"
import { find, isAlive, messageOf } from "./Lookup.ts"
import type { Runtime } from "./Runtime.ts"

/** A host's actors. A thread has one from the moment that this host claims it until it holds nothing again. */
export interface Registry extends Roster {
  readonly get: (id: string) => Actor.Actor | undefined
  /** The thread's actor, which stays at least until the Scope closes. */
  readonly lease: (ref: string) => Effect.Effect<Actor.Actor, TorporError.TorporError, Scope.Scope>
}

/** A dead host may have shown events that it never stored. Their numbers are not used again. */
const SEQ_GAP = 2 ** 20

export const make = (runtime: Runtime): Registry => {
  const { store, hostId } = runtime
  const entries = new Map<string, { readonly actor: Actor.Actor; leases: number }>()
  /** Claiming and letting go exclude each other, so a thread never has two actors here. */
  const lock = Semaphore.makeUnsafe(1)

  const claim = Effect.fnUntraced(function* (seen: Thread) {
    for (let thread = seen; ; thread = yield* find(store, seen.id)) {
      if (thread.owner !== null && thread.owner !== hostId) {
        const owner = (yield* store.hosts).find(({ id }) => id === thread.owner)
        if (owner !== undefined && (yield* isAlive(runtime.table, owner))) {
          const { pid: hostPid, socket } = owner
          return yield* TorporError.make({ _tag: "Elsewhere", thread: thread.name, hostPid, socket })
        }
      }
      const claimed = yield* store.claim(thread.id, thread.owner, hostId)
      if (claimed !== undefined) return { thread: claimed, orphaned: thread.owner !== null }
    }
  })

  const spawn = Effect.fnUntraced(function* (seen: Thread) {
    const { thread, orphaned } = yield* claim(seen)
    const seq = yield* store.cursor(thread.id, 0)
    const turns = yield* store.openTurns(thread.id)
    const queued: ReadonlyArray<Message> = yield* Effect.forEach(
      turns.filter(({ state }) => state === "queued"),
      (turn) => messageOf(store, thread.id, turn),
    )
    const running = turns.find(({ state }) => state === "submitted")

    // A thread that a dead host left in any other state is as good as loaded, with an agent that has just crashed.
    const phase = thread.state === "unloaded" || thread.state === "quarantined" ? thread.state : "loaded"
    const state: Machine.State = {
      ...Machine.initial(
        phase,
        queued.map(({ turn }) => turn),
      ),
      turn: running === undefined ? null : { id: running.id, byAgent: false },
    }
    const journal = new Journal(store, runtime.now, thread, seq, orphaned ? seq + SEQ_GAP : seq)
    const actor = yield* Actor.make(runtime, journal, state)
    for (const message of queued) actor.messages.set(message.turn, message)
    if (phase === "loaded") actor.tell({ _tag: "Exited", detail: "its host died" })

    const entry = { actor, leases: 0 }
    const isSpent = () =>
      entry.leases === 0 &&
      actor.link === undefined &&
      journal.isSaved &&
      (actor.state.phase === "unloaded" || actor.state.phase === "quarantined")
    const letGo = Effect.suspend(() => {
      if (!isSpent()) return Effect.void
      return journal.commit({ owner: null }).pipe(
        Effect.map(() => {
          entries.delete(thread.id)
          actor.end(TorporError.gone(`Thread "${thread.name}" was let go.`))
        }),
        Effect.catch(() =>
          actor.fork(
            Effect.delay(
              Effect.sync(() => actor.nudge()),
              1000,
            ),
          ),
        ),
      )
    })

    entries.set(thread.id, entry)
    runtime.fork(
      actor
        .run(Effect.suspend(() => (isSpent() ? lock.withPermit(letGo) : Effect.void)))
        .pipe(
          Effect.ensuring(Effect.sync(() => entries.get(thread.id) === entry && entries.delete(thread.id))),
          Effect.annotateLogs({ thread: thread.id }),
        ),
    )
    return entry
  })

  const acquire = Effect.fnUntraced(function* (ref: string) {
    const thread = entries.get(ref)?.actor.thread ?? (yield* find(store, ref))
    const entry = entries.get(thread.id) ?? (yield* spawn(thread))
    entry.leases++
    return entry
  }, Semaphore.withPermit(lock))

  const all = () => Array.from(entries.values(), ({ actor }) => actor)

  return {
    all,
    get: (id) => entries.get(id)?.actor,
    groupOf: (actor) => {
      if (actor.link?.adapter.join === undefined) return [actor]
      const { tree } = actor.link
      return [actor, ...all().filter((other) => other !== actor && other.link?.tree === tree)]
    },
    lease: (ref) =>
      Effect.acquireRelease(acquire(ref), (entry) =>
        Effect.sync(() => {
          if (--entry.leases === 0 && entry.actor.link === undefined) entry.actor.nudge()
        }),
      ).pipe(Effect.map(({ actor }) => actor)),
  }
}
