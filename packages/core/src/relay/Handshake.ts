/**
 * Runs the wrapped agent for as long as somebody needs it. Each new run is told again what the editor has told the ones
 * before: `initialize`, its login and its providers. Those hold credentials, and stay in memory.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberHandle from "effect/FiberHandle"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as GracefulExit from "@torpor/adapters/dialects/acp/GracefulExit"
import type { Profile, Start } from "@torpor/adapters/dialects/acp/Profile"
import { secrets } from "@torpor/adapters/dialects/acp/Wire"
import * as RpcAgent from "@torpor/adapters/wire/RpcAgent"
import { AdapterError, type Evidence } from "../adapter/Adapter.ts"
import type { IdleUnload } from "../config/Config.ts"
import type { Host } from "../host/Host.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Editor } from "./Client.ts"
import type { Message } from "./Message.ts"
import * as Wrapper from "./Upstream.ts"

export interface Run extends Wrapper.Wrapper {
  /** Completes when it has been told what its forerunners were. */
  readonly greeted: Effect.Effect<void, AdapterError>
  /** Those who need it: threads, and requests that are about to be sent. */
  readonly guests: Set<unknown>
  /** Sessions that the editor works in, and that are no thread: Torpor saw nothing open them. */
  readonly strays: Set<string>
  readonly isOpen: () => boolean
  readonly leave: (guest: unknown) => void
  /** While any guest has agreed to a close, nobody enters. */
  readonly setLeaving: (guest: unknown, isLeaving: boolean) => void
  readonly isLeaving: () => boolean
  /** Closes its stdin. */
  readonly stop: Evidence
  readonly exitedCleanly: Effect.Effect<void, AdapterError>
  /** Stops it if nobody needs it, and waits for its exit. */
  readonly retire: Effect.Effect<void>
}

export interface Supervisor {
  readonly current: () => Run | undefined
  /** The agent's run, which is started if need be, and stays until the guest leaves. */
  readonly enter: (guest: unknown) => Effect.Effect<Run, AdapterError>
  /** Starts a run ahead of need, unless there is one. It stays until it is used or retired. */
  readonly startSpare: Effect.Effect<Run | undefined, AdapterError>
  /** Hands something to a run that is ready for it. */
  readonly use: (send: (run: Run) => void) => Effect.Effect<void, AdapterError>
  /** Takes note of a request that the agent has granted, if later runs must be told of it too. */
  readonly remember: (request: Message) => void
  /** Forgets what a new run has refused, such as an expired key, if this request takes its place. */
  readonly makeWay: (request: Message) => void
}

export interface Options {
  readonly start: Start
  readonly editor: Editor
  readonly table: ProcessTable["Service"]
  readonly own: Host["Service"]["own"]
  readonly profile: () => Profile
  readonly policy: () => IdleUnload
  readonly onMessage: (run: Run, message: Message) => void
  readonly onEnd: (run: Run, detail: string) => void
}

/** How long a run that holds no session waits for the next request, unless the idle timeout is shorter. */
const LINGER_MS = 30_000

export const isLogin = (method: string): boolean => method === "authenticate" || method === "auth/login"

const isLogout = (method: string): boolean => /^(auth\/|authentication\/)?logout$/.test(method)

/** A later request takes the place of an earlier one with the same key. */
const keyOf = ({ method, params }: Message): string | undefined => {
  if (method === "initialize") return method
  if (isLogin(method) || isLogout(method)) return "login"
  return /^providers\/(set|disable)$/.test(method) ? `provider ${String(params.providerId)}` : undefined
}

/** The runs' pipes stay open until the Scope closes, so it must outlive the host's. */
export const make: (options: Options) => Effect.Effect<Supervisor, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { editor, table, profile, policy } = options
  const scope = yield* Effect.scope
  const fork = yield* FiberSet.makeRuntime()
  const linger = yield* FiberHandle.makeRuntime<never>()
  const told = new Map<string, Message>()
  const lock = Semaphore.makeUnsafe(1)
  const settled = Latch.makeUnsafe(true)
  let current: Run | undefined
  /** The key of what the last run refused to be told. */
  let refused: string | undefined

  const own = (tree: ProcessTree.ProcessTree) =>
    Effect.mapError(options.own(tree), ({ message }) => new AdapterError({ kind: "agent", message }))

  const greet = Effect.fnUntraced(function* ({ peer, tree }: Wrapper.Wrapper) {
    for (const [key, { method, params }] of [...told]) {
      // A browser that a login opens is the user's, and no helper.
      if (isLogin(method)) yield* tree.beginWork
      const request = RpcAgent.client(peer, secrets(options.start.env, params)).request(method, params, Schema.Unknown)
      yield* Effect.tapError(request, () => Effect.sync(() => (refused = key)))
    }
    refused = undefined
  })

  const launch = Effect.gen(function* () {
    const tree = yield* ProcessTree.make(table)
    const guests = new Set<unknown>()
    const leaving = new Set<unknown>()
    const strays = new Set<string>()
    const ended = Deferred.makeUnsafe<void>()
    const isOpen = () => current === run
    const close = () => {
      if (!isOpen()) return
      current = undefined
      settled.openUnsafe()
    }
    const rest = () => {
      if (!isOpen() || guests.size > 0) return
      const retire = Effect.suspend(() => (policy().mode === "enforce" ? run.retire : Effect.void))
      linger(Effect.delay(retire, Math.min(policy().idleTimeoutMs, LINGER_MS)))
    }

    yield* own(tree)
    const runScope = yield* Scope.fork(scope)
    const wrapper = yield* Wrapper.spawn({
      ...(yield* profile().lean?.(options.start) ?? Effect.succeed(options.start)),
      tree,
      editor,
      onMessage: (message) => options.onMessage(run, message),
      onAnswered: rest,
      onEnd: (detail) => {
        close()
        Deferred.doneUnsafe(ended, Effect.void)
        options.onEnd(run, detail)
        fork(Effect.andThen(Effect.ignore(wrapper.process.close.output), Scope.close(runScope, Exit.void)))
      },
    }).pipe(
      Scope.provide(runScope),
      Effect.onError(() => Scope.close(runScope, Exit.void)),
    )

    const gracefulExit = GracefulExit.make(profile, wrapper.process, tree)
    const stop = Effect.andThen(Effect.sync(close), gracefulExit.ask)
    const greeting = fork(Effect.tapError(greet(wrapper), () => Effect.sync(() => fork(Effect.ignore(stop)))))
    const run: Run = {
      ...wrapper,
      greeted: Fiber.join(greeting),
      guests,
      strays,
      isOpen,
      leave: (guest) => {
        if (guests.delete(guest)) rest()
        run.setLeaving(guest, false)
      },
      setLeaving: (guest, isLeaving) => {
        if (isLeaving) leaving.add(guest)
        else leaving.delete(guest)
        if (isOpen() && leaving.size > 0) settled.closeUnsafe()
        else if (isOpen()) settled.openUnsafe()
      },
      isLeaving: () => leaving.size > 0,
      stop,
      exitedCleanly: gracefulExit.wasClean,
      retire: Effect.suspend(() =>
        isOpen() && guests.size + strays.size + wrapper.unanswered().length === 0
          ? Effect.andThen(Effect.ignore(stop), Deferred.await(ended))
          : Effect.void,
      ),
    }
    current = run
    yield* Effect.ignore(own(tree))
    return run
  })

  const enter: Supervisor["enter"] = Effect.fnUntraced(function* (guest) {
    while (current?.isLeaving()) yield* settled.await
    const run = current ?? (yield* launch)
    run.guests.add(guest)
    return run
  }, Semaphore.withPermit(lock))

  yield* Effect.addFinalizer(() => Effect.ignore(Effect.timeoutOption(current?.stop ?? Effect.void, 3000)))

  return {
    current: () => current,
    enter,
    startSpare: lock.withPermit(Effect.suspend(() => (current === undefined ? launch : Effect.undefined))),
    use: (send: (run: Run) => void) =>
      Effect.suspend(() => {
        const guest = {}
        return Effect.flatMap(enter(guest), (run) =>
          Effect.map(run.greeted, () => send(run)).pipe(Effect.ensuring(Effect.sync(() => run.leave(guest)))),
        )
      }),
    remember: (request: Message) => {
      const key = keyOf(request)
      const { method, params } = request
      if (isLogout(method) || (isLogin(method) && profile().savesLogin?.(params))) told.delete("login")
      else if (key !== undefined) told.set(key, request)
    },
    makeWay: (request: Message) => {
      if (refused !== undefined && refused === keyOf(request)) told.delete(refused)
    },
  }
})
