import { EventEmitter } from "node:events"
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
import * as Struct from "effect/Struct"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { PressureMonitor } from "@torpor/memory/PressureMonitor"
import { Adapters } from "../adapter/Adapter.ts"
import { Config } from "../config/Config.ts"
import type { Peers } from "../idle/Context.ts"
import * as Reclaimer from "../idle/Reclaimer.ts"
import type { Env } from "../model/Thread.ts"
import type { Attempt, TorporError } from "../model/TorporError.ts"
import type { HostKind } from "../model/View.ts"
import * as Owner from "../process/Owner.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import { type Api, validating } from "../protocol/Protocol.ts"
import { Store } from "../store/Store.ts"
import type { Actor } from "../thread/Actor.ts"
import * as Environment from "../thread/Environment.ts"
import * as Metrics from "../thread/Metrics.ts"
import type { Services } from "../thread/Services.ts"
import { isSettled } from "../thread/State.ts"
import * as Enrolment from "./Enrolment.ts"
import * as Family from "./Family.ts"
import * as Inspect from "./Inspect.ts"
import { liveHosts } from "./Liveness.ts"
import { move } from "./Folder.ts"
import * as Reader from "./Reader.ts"
import { recover } from "./Recovery.ts"
import * as Registry from "./Registry.ts"
import { revoke } from "./Revoke.ts"
import { start } from "./Start.ts"
import * as Turns from "./Turns.ts"
import * as Unloading from "./Unloading.ts"

/** One running instance of the runtime. Closing its Layer closes every connection gracefully, and kills nothing. */
export class Host extends Context.Service<
  Host,
  Api & {
    /**
     * Keeps the thread this host's own, loaded or not, until the Scope closes. It waits out a load or a close, and
     * until the store is up to date.
     */
    readonly attach: (thread: string) => Attempt<void, Scope.Scope>
    /** Records the session id under which an editor knows the thread. The thread is found by it from then on. */
    readonly alias: (request: { thread: string; editorId: string; prompted?: false }) => Attempt<void>
    /**
     * Has the thread go on in that folder, and under that agent of its family. If either is a change, the thread is unloaded
     * for it, so a blocker refuses. It is that folder's own thread only with `ofFolder`, which is for undoing a move.
     */
    readonly move: (request: {
      thread: string
      cwd?: string | undefined
      ofFolder?: boolean
      agent?: string
    }) => Attempt<void>
    /** Whether a thread of the one agent can go on under the other. */
    readonly areRelated: (agent: string, other: string) => boolean
    /** Loads the thread for a user's request that is no message, and keeps it loaded until the Scope closes. */
    readonly wake: (request: { thread: string; cause: string; env?: Env }) => Attempt<void, Scope.Scope>
    readonly switchEnvironment: Environment.Environment["switch"]
    /** The host's agent processes. A relay joins a shared one through it, for a request that concerns no thread. */
    readonly owner: Owner.Owner
    /** For how many milliseconds the host has held no thread. */
    readonly vacantFor: Effect.Effect<number>
    /** Waits until the host holds no thread. */
    readonly untilNoThread: Effect.Effect<void>
    /** Whether it holds no thread and runs no process. */
    readonly isEmpty: () => boolean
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
  /** The hosts with which it shares the cap and the budget. By default, none. */
  readonly peers?: Peers
}

export type Requirements = Adapters | Config | Store | ProcessTable | FileSystem | PressureMonitor

export const make: (options?: Options) => Attempt<Host["Service"], Requirements | Scope.Scope> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const { kind = "embedded", socket = null, peers } = options
    const store = yield* Store
    const configRef = yield* Config
    const fs = yield* FileSystem
    const monitor = yield* PressureMonitor
    const time = yield* Clock.Clock
    const enrolment = yield* Enrolment.make({ kind, socket })
    const owner = yield* Owner.make(enrolment.record)
    const fork = yield* FiberSet.makeRuntime()

    const actors = new Map<string, Actor>()
    const news = new EventEmitter().setMaxListeners(Infinity)
    const stopped = Deferred.makeUnsafe<void>()
    let isStopping = false
    let staleCallbacks = 0

    const clock = {
      now: () => time.currentTimeMillisUnsafe(),
      elapsed: () => Number(time.monotonicTimeNanosUnsafe() / 1000n) / 1000,
    }
    const config = () => SubscriptionRef.getUnsafe(configRef)
    const settings = () => config().executionConnections.idleUnload
    const common = { store, owner, actors, clock, settings, isStopping: () => isStopping }
    const reclaimer = yield* Reclaimer.make({ ...common, config, fork, peers })
    const services: Services = {
      ...common,
      reclaimer,
      senders: new Map(),
      adapters: yield* Adapters,
      environment: Environment.make(options.env, clock.now, reclaimer.onChange),
      isDirectory: (path) =>
        Effect.match(fs.stat(path), { onSuccess: (_) => _.type === "Directory", onFailure: () => false }),
      onEvents: (id) => news.emit(id),
      onStale: () => {
        staleCallbacks++
        fork(Metric.update(Metrics.staleCallbacks, 1))
      },
    }
    const lease = Registry.make({ hostId: enrolment.id, services, actors, fork })

    /** A command runs to its end on the host's own fiber, so a caller that leaves never leaves it half done. */
    const command =
      <P extends { readonly thread: string; readonly force?: boolean | undefined }, A>(
        run: (actor: Actor, params: P) => Attempt<A>,
      ) =>
      (params: P): Attempt<A> =>
        Effect.suspend(() =>
          Fiber.join(fork(Effect.scoped(Effect.flatMap(lease(params.thread, params.force), (_) => run(_, params))))),
        )
    const done = Effect.as(null)

    const figures = Effect.map(monitor.level, (pressure) => ({ kind, pressure, staleCallbacks }))
    const inspect = Inspect.make(services, reclaimer, figures)
    const reader = Reader.make(store, owner.table, { hostId: enrolment.id, inspect, actors, news })

    const closeAll = (force: boolean) =>
      Effect.suspend(() => {
        isStopping = true
        const close = (actor: Actor) =>
          Effect.ignore(Unloading.closeNow(actor, { reason: "shutdown", force }), { log: "Debug" })
        const closes = [...Array.from(actors.values(), close), reclaimer.spares.close]
        return Effect.all(closes, { concurrency: "unbounded", discard: true })
      })

    const stop: Api["stop"] = Effect.fnUntraced(function* ({ wait = false, force = false }) {
      const refuseIfWorking = Unloading.refuseIfWorking(actors)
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
      usage: reclaimer.usage,
      stop,
      start: (params) => start(services, fs, params),
      send: command((actor, params) => {
        const { thread } = actor.snapshot()
        const agent = kind === "editor" ? thread.agent : Family.sendsWith(thread)
        return Effect.andThen(Family.passTo(actor, agent, params.env), Turns.send(actor, params))
      }),
      cancel: command((actor, { messageId }) => actor.ask({ _tag: "Cancel", messageId })),
      answer: command((actor, { requestId, answer }) => actor.ask({ _tag: "Answer", requestId, answer })),
      set: command((actor, { settings }) => done(Turns.set(actor, settings))),
      pin: command((actor, { pinned }) => done(actor.ask({ _tag: "Amend", change: { pinned } }))),
      unload: command((actor, params) => Unloading.unload(actor, params)),
      remove: command((actor, params) => done(Unloading.remove(actor, params))),
      recover: command((actor, params) => done(recover(actor, params))),
      revoke: command(revoke),
    }

    // What a dead host held gets its crash receipt now, and not only at the next message.
    const living = new Set((yield* liveHosts(store, owner.table)).map(({ id }) => id))
    for (const thread of yield* store.inUse) {
      if (thread.owner === null || living.has(thread.owner)) continue
      fork(Effect.ignore(Effect.scoped(lease(thread.id)), { log: "Debug" }))
    }

    // What has not closed by then is left as a dead host leaves it, for the next host to check.
    yield* Effect.addFinalizer(() => Effect.timeoutOption(closeAll(false), settings().closeTimeoutMs + 1000))

    return Host.of({
      ...validating(api),
      attach: (thread) => Effect.flatMap(lease(thread), (actor) => actor.ask({ _tag: "Wait", until: isSettled })),
      alias: command((actor, request) => actor.ask({ _tag: "Amend", change: Struct.omit(request, ["thread"]) })),
      move: command(
        Effect.fnUntraced(function* (actor, { cwd, ofFolder, agent }) {
          if (agent !== undefined) yield* Family.passTo(actor, agent)
          if (cwd !== undefined) yield* move(actor, fs, cwd, ofFolder)
        }),
      ),
      areRelated: (agent, other) => Family.areRelated(services.adapters, agent, other),
      wake: Effect.fnUntraced(function* ({ thread, cause, env }) {
        const actor = yield* lease(thread)
        yield* actor.hold("request", cause)
        yield* Fiber.join(fork(Turns.wake(actor, cause, env)))
      }),
      switchEnvironment: services.environment.switch,
      owner,
      vacantFor: reclaimer.vacantFor,
      untilNoThread: reclaimer.untilNoThread,
      isEmpty: () => actors.size === 0 && owner.isEmpty(),
      stopped: Deferred.await(stopped),
    })
  },
)

export const layer = (options?: Options): Layer.Layer<Host, TorporError, Requirements> =>
  Layer.effect(Host, make(options))
