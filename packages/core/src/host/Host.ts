import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { MemoryScope } from "@torpor/memory/MemoryScope"
import { PressureMonitor } from "@torpor/memory/PressureMonitor"
import { Adapters } from "../adapter/Adapter.ts"
import { Config } from "../config/Config.ts"
import { settingsOf } from "../idle/Eligibility.ts"
import { make as makeReclaimer } from "../idle/Reclaimer.ts"
import { ProcessTable } from "../process/ProcessTable.ts"
import { type Api, decodeParams, makeApi } from "../protocol/Protocol.ts"
import { Store } from "../store/Store.ts"
import type { Actor } from "../thread/Actor.ts"
import { isSettled } from "../thread/Machine.ts"
import type { Env } from "../model/Thread.ts"
import type * as TorporError from "../model/TorporError.ts"
import * as Closes from "./Unloading.ts"
import * as Enrolment from "./Enrolment.ts"
import * as Environment from "../thread/Environment.ts"
import * as Followers from "./Followers.ts"
import * as Inspect from "./Inspect.ts"
import { liveHosts } from "./Lookup.ts"
import * as Metrics from "../thread/Metrics.ts"
import * as Reader from "./Reader.ts"
import { refuseIfStopping } from "./Quarantine.ts"
import { recover } from "./Recovery.ts"
import * as Registry from "./Registry.ts"
import { revoke } from "./Revoke.ts"
import type { Reclaimer, Runtime } from "./Runtime.ts"
import { start } from "./Start.ts"
import * as Turns from "./Turns.ts"
import type { HostKind } from "../model/View.ts"

type Attempt<A, R = never> = Effect.Effect<A, TorporError.TorporError, R>

/** One running instance of the runtime. Closing its Layer closes every connection gracefully, and kills nothing. */
export class Host extends Context.Service<
  Host,
  Api & {
    /** Keeps the thread this host's own, loaded or not, until the Scope closes. It waits out a load or a close. */
    readonly attach: (thread: string) => Attempt<void, Scope.Scope>
    /** Records the session id under which an editor knows the thread. The thread is found by it from then on. */
    readonly alias: (request: { thread: string; editorId: string }) => Attempt<void>
    /** Loads the thread for a user's request that is no message, and keeps it loaded until the Scope closes. */
    readonly wake: (request: { thread: string; cause: string; env?: Env }) => Attempt<void, Scope.Scope>
    readonly switchEnvironment: Environment.Environment["switch"]
    /** Records processes that an adapter keeps for no one thread. */
    readonly own: Enrolment.Enrolment["own"]
    /** For how many milliseconds the host has held no thread. */
    readonly vacantFor: Effect.Effect<number>
    /** Completes when `stop` has closed everything. */
    readonly stopped: Effect.Effect<void>
  }
>()("torpor/Host") {}

export interface Options {
  readonly kind?: HostKind
  /** Where other processes reach this host. It is only recorded: `Server.serve` listens on it. */
  readonly socket?: string
  /** The agents' environment for a sender that gives none. By default, this process's own. */
  readonly env?: Env
}

export type Requirements = Adapters | Config | Store | ProcessTable | FileSystem | MemoryScope | PressureMonitor

const hold = (actor: Actor, kind: "history-read" | "request", detail: string) => {
  const blocker = { kind, detail, since: actor.runtime.now() }
  return Effect.acquireRelease(
    Effect.sync(() => actor.holds.add(blocker)),
    () => Effect.sync(() => actor.holds.delete(blocker) && actor.runtime.onChange()),
  )
}

export const make: (options?: Options) => Attempt<Host["Service"], Requirements | Scope.Scope> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const { kind = "embedded", socket = null } = options
    const store = yield* Store
    const table = yield* ProcessTable
    const config = yield* Config
    const fs = yield* FileSystem
    const monitor = yield* PressureMonitor
    const clock = yield* Clock.Clock
    const enrolment = yield* Enrolment.make({ kind, socket })
    const fork = yield* FiberSet.makeRuntime()

    const elapsed = () => Number(clock.monotonicTimeNanosUnsafe() / 1000n) / 1000
    const now = () => clock.currentTimeMillisUnsafe()
    const followers = Followers.make((id) => registry.get(id) !== undefined)
    const stopped = Deferred.makeUnsafe<void>()
    let stopping = false
    let staleCallbacks = 0
    let changedAt = elapsed()

    const runtime: Runtime = {
      hostId: enrolment.id,
      store,
      table,
      adapters: yield* Adapters,
      memory: yield* MemoryScope,
      checkMemory: monitor.scheduleCheck,
      fork,
      config: () => SubscriptionRef.getUnsafe(config),
      now,
      elapsed,
      isDirectory: (path) =>
        Effect.match(fs.stat(path), { onSuccess: (_) => _.type === "Directory", onFailure: () => false }),
      environment: Environment.make(options.env, now, () => runtime.onChange()),
      reclaimer: () => reclaimer,
      groupOf: (actor) => registry.groupOf(actor),
      isStopping: () => stopping,
      onEvents: followers.notify,
      onChange: () => {
        changedAt = elapsed()
        reclaimer.poke()
      },
      onStale: () => {
        staleCallbacks++
        fork(Metric.update(Metrics.staleCallbacks, 1))
      },
    }
    const registry = Registry.make(runtime)
    const reclaimer: Reclaimer = yield* makeReclaimer(runtime, registry, enrolment.own)

    const lease = (thread: string) => Effect.andThen(refuseIfStopping(runtime), registry.lease(thread))
    /** A command runs to its end on the host's own fiber, so a caller that leaves never leaves it half done. */
    const command =
      <P extends { readonly thread: string }, A>(run: (actor: Actor, params: P) => Attempt<A>) =>
      (params: P): Attempt<A> =>
        Effect.suspend(() =>
          Fiber.join(fork(Effect.scoped(Effect.flatMap(lease(params.thread), (_) => run(_, params))))),
        )
    const done = Effect.as(null)

    const figures = Effect.map(monitor.level, (pressure) => ({ kind, pressure, staleCallbacks }))
    const inspect = Inspect.make(runtime, registry, figures)
    const reader = Reader.make(store, table, {
      hostId: enrolment.id,
      inspect,
      held: (id) => registry.get(id)?.thread,
      unsaved: (id, after) => registry.get(id)?.journal.unsaved(after),
      orWait: followers.orWait,
      reading: (id, read) => {
        const actor = registry.get(id)
        return actor
          ? Effect.scoped(Effect.andThen(hold(actor, "history-read", "its history is being read"), read))
          : read
      },
    })

    const closeAll = (force: boolean) =>
      Effect.suspend(() => {
        stopping = true
        const close = (actor: Actor) => Effect.ignore(Closes.closeNow(actor, { reason: "shutdown", force }))
        return Effect.all([...registry.all().map(close), reclaimer.spares.close], {
          concurrency: "unbounded",
          discard: true,
        })
      })

    const stop: Api["stop"] = Effect.fnUntraced(function* ({ wait = false, force = false }) {
      const refuseIfWorking = Closes.refuseIfWorking(registry)
      if (!force) yield* wait ? Effect.retry(refuseIfWorking, Schedule.spaced(500)) : refuseIfWorking
      const closing = fork(closeAll(force))
      // One turn later, so that the answer is on its way before a daemon exits.
      fork(Effect.all([Fiber.await(closing), Effect.yieldNow, Deferred.succeed(stopped, undefined)]))
      yield* Fiber.join(closing)
      return null
    })

    const api: Api = {
      ...reader,
      inspect,
      stop,
      start: (params) => start(runtime, fs, params),
      send: command(Turns.send),
      cancel: command((actor, { messageId }) => Turns.cancel(actor, messageId)),
      answer: command(Turns.answer),
      set: command((actor, { settings }) => done(Turns.set(actor, settings))),
      pin: command((actor, { pinned }) => done(actor.call(actor.save({ pinned })))),
      unload: command((actor, params) => Closes.unload(actor, params)),
      remove: command((actor, params) => done(Closes.remove(actor, params))),
      recover: command((actor, params) => done(recover(actor, params))),
      revoke: command(revoke),
    }

    // What a dead host held gets its crash receipt now, and not only at the next message.
    const living = new Set((yield* liveHosts(store, table)).map(({ id }) => id))
    for (const { id, owner } of yield* store.inUse) {
      if (owner !== null && !living.has(owner)) fork(Effect.ignore(Effect.scoped(registry.lease(id))))
    }

    // What has not closed by then is left as a dead host leaves it, for the next host to check.
    yield* Effect.addFinalizer(() => Effect.timeoutOption(closeAll(false), settingsOf(runtime).closeTimeoutMs + 1000))

    return Host.of({
      ...makeApi((method, params) => Effect.flatMap(decodeParams(method, params), api[method])),
      attach: (thread) => Effect.flatMap(lease(thread), (actor) => actor.until(isSettled)),
      alias: command((actor, { editorId }) => actor.call(actor.save({ editorId }))),
      wake: Effect.fnUntraced(function* ({ thread, cause, env }) {
        const actor = yield* lease(thread)
        yield* hold(actor, "request", cause)
        yield* Fiber.join(fork(Turns.wake(actor, cause, env)))
      }),
      switchEnvironment: runtime.environment.switch,
      own: enrolment.own,
      vacantFor: Effect.sync(() =>
        registry.all().length + reclaimer.spares.all().length > 0 ? 0 : elapsed() - changedAt,
      ),
      stopped: Deferred.await(stopped),
    })
  },
)

export const layer = (options?: Options): Layer.Layer<Host, TorporError.TorporError, Requirements> =>
  Layer.effect(Host, make(options))
