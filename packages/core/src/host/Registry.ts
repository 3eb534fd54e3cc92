/** A thread has an actor from the moment that this host claims it, until it holds nothing and nobody is using it. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Thread } from "../model/Thread.ts"
import * as TorporError from "../model/TorporError.ts"
import { find } from "../store/Lookup.ts"
import * as Actor from "../thread/Actor.ts"
import type { Services } from "../thread/Services.ts"
import * as AfterQuit from "./AfterQuit.ts"
import { isAlive } from "./Liveness.ts"

/**
 * Gives the thread's actor, which stays at least until the Scope closes. If an editor has quit and its agent still runs, only
 * a caller that may end that agent by `force` gets the thread.
 */
export type Lease = (ref: string, force?: boolean) => Effect.Effect<Actor.Actor, TorporError.TorporError, Scope.Scope>

export interface Options {
  readonly hostId: string
  readonly services: Services
  /** The same map as in `services`. Only the registry changes it. */
  readonly actors: Map<string, Actor.Actor>
  readonly fork: (effect: Effect.Effect<void>) => unknown
}

/** An agent is gone a few seconds after its editor, unless it is finishing a turn. */
const UNTIL_AGENT_EXITS = Schedule.spaced(50).pipe(Schedule.upTo({ duration: 8000 }))

export const make = ({ hostId, services, actors, fork }: Options): Lease => {
  const { store, owner } = services
  const leases = new WeakMap<Actor.Actor, number>()
  const countLease = (actor: Actor.Actor, change: number) => leases.set(actor, (leases.get(actor) ?? 0) + change)
  /** Claiming and letting go exclude each other, so a thread never has two actors here. */
  const lock = Semaphore.makeUnsafe(1)

  const claim = Effect.fnUntraced(function* (seen: Thread, force: boolean) {
    for (let thread = seen; ; thread = yield* find(store, seen.id)) {
      const other =
        thread.owner === null || thread.owner === hostId
          ? undefined
          : (yield* store.hosts).find(({ id }) => id === thread.owner)
      if (other !== undefined && (yield* isAlive(owner.table, other))) {
        return yield* TorporError.make({
          _tag: "Elsewhere",
          thread: thread.name,
          hostPid: other.pid,
          socket: other.socket,
        })
      }
      const remains = force ? undefined : yield* AfterQuit.remains(owner.table, thread)
      const blockers = AfterQuit.blockers(thread, remains?.agents ?? [])
      if (blockers.length > 0) return yield* TorporError.make({ _tag: "Blocked", thread: thread.name, blockers })
      const claimed = yield* store.claim(thread.id, thread.owner, hostId)
      if (claimed !== undefined) return { thread: claimed, isOrphaned: thread.owner !== null }
    }
  })

  const spawn = Effect.fnUntraced(function* (thread: Thread, force: boolean) {
    const { actor, run } = yield* Actor.make(services, {
      ...(yield* claim(thread, force)),
      isInUse: (): boolean => leases.get(actor) !== 0,
      exclusively: (effect) => lock.withPermit(effect),
      onEnd: (): boolean => actors.get(thread.id) === actor && actors.delete(thread.id),
    })
    actors.set(thread.id, actor)
    fork(Effect.annotateLogs(run, { thread: thread.id }))
    return actor
  })

  const acquire = Effect.fnUntraced(function* (ref: string, force: boolean) {
    if (services.isStopping()) return yield* TorporError.stopping()
    const thread = actors.get(ref)?.snapshot().thread ?? (yield* find(store, ref))
    const actor = actors.get(thread.id) ?? (yield* spawn(thread, force))
    countLease(actor, 1)
    return actor
  }, Semaphore.withPermit(lock))

  const release = (actor: Actor.Actor) => {
    countLease(actor, -1)
    if (leases.get(actor) === 0 && actor.snapshot().link === undefined) actor.nudge()
  }

  return (ref, force = false) =>
    Effect.acquireRelease(acquire(ref, force), (actor) => Effect.sync(() => release(actor))).pipe(
      Effect.retry({ while: ({ reason }) => reason._tag === "Blocked", schedule: UNTIL_AGENT_EXITS }),
    )
}
