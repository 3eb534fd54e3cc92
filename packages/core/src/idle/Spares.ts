import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Enrolment } from "../host/Enrolment.ts"
import type { Parked, Runtime, Spares } from "../host/Runtime.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Env, Thread } from "../model/Thread.ts"
import { sessionOf } from "../thread/Verify.ts"

const EXPIRY_MS = 30 * 60_000
/** A spare that is taken is replaced only after this, so that the new one does not slow the wake. */
const REPLACE_AFTER_MS = 2000
const LEAVE_MS = 2000

/** A spare has never had a turn, so ending one loses nothing. */
export const make = (
  runtime: Runtime,
  own: Enrolment["own"],
  hasRoom: (agent: string) => Effect.Effect<boolean>,
): Spares => {
  const parked = new Map<Parked, { readonly key: unknown; readonly expiry: Fiber.Fiber<unknown> }>()
  const lock = Semaphore.makeUnsafe(1)
  const wanted = () => runtime.config().executionConnections.spares

  /** All that is fixed when a process starts, as far as the host knows. The adapter's `fits` knows the rest. */
  const keyOf = ({ agent, cwd, identity }: Thread, env: Env) => [
    agent,
    cwd,
    identity,
    { ...env },
    runtime.config().agents,
  ]

  const findFor = (thread: Thread, env: Env) =>
    Effect.findFirst([...parked], ([{ spare }, { key }]) =>
      Equal.equals(key, keyOf(thread, env)) ? spare.fits(sessionOf(thread)) : Effect.succeed(false),
    ).pipe(Effect.map((found) => (found._tag === "Some" ? found.value[0] : undefined)))

  const unpark = (entry: Parked): boolean => {
    parked.get(entry)?.expiry.interruptUnsafe()
    return parked.delete(entry)
  }

  const end = ({ spare, tree, scope }: Parked) =>
    tree.beginClose.pipe(
      Effect.andThen(Effect.timeoutOption(Effect.andThen(spare.dismiss, tree.awaitAgents), LEAVE_MS)),
      Effect.andThen(Effect.andThen(tree.end("agents"), tree.end("helpers"))),
      Effect.ignore({ log: "Warn", message: "A spare agent could not be ended" }),
      Effect.ensuring(Scope.close(scope, Exit.void)),
    )

  const trim = (keep: number) =>
    Effect.suspend(() => {
      const oldest = [...parked.keys()].slice(0, Math.max(0, parked.size - keep)).filter(unpark)
      return Effect.forEach(oldest, end, { concurrency: "unbounded", discard: true })
    })

  const start = Effect.fnUntraced(
    function* (thread: Thread, env: Env) {
      const { agent, cwd } = thread
      const adapter = yield* runtime.adapters.get(agent)
      if (adapter.spare === undefined || wanted() === 0 || runtime.isStopping() || !(yield* hasRoom(agent))) return
      if (parked.size >= wanted() && (yield* findFor(thread, env)) !== undefined) return

      const tree = yield* ProcessTree.make(runtime.table)
      yield* own(tree)
      const scope = yield* Scope.make()
      const spare = yield* adapter.spare({ session: sessionOf(thread), env, tree }).pipe(
        Scope.provide(scope),
        Effect.onExit((exit) => (Exit.isSuccess(exit) && exit.value ? Effect.void : Scope.close(scope, Exit.void))),
      )
      if (spare === undefined) return

      const entry = { agent, cwd, spare, tree, scope }
      const expire = Effect.sync(() => unpark(entry) && runtime.fork(end(entry)))
      parked.set(entry, { key: keyOf(thread, env), expiry: runtime.fork(Effect.delay(expire, EXPIRY_MS)) })
      runtime.onChange()
      yield* Effect.ensuring(own(tree), trim(wanted()))
    },
    Effect.ignore({ log: "Warn", message: "A spare agent could not be started" }),
    Semaphore.withPermit(lock),
  )

  return {
    trim,
    end,
    close: lock.withPermit(trim(0)),
    all: () =>
      [...parked.keys()].flatMap((entry) => {
        const tree = entry.spare.kept === undefined ? entry.tree : entry.spare.kept()
        return tree === undefined ? [] : [{ ...entry, tree }]
      }),
    prepare: (thread, env) => {
      if (wanted() > 0) runtime.fork(start(thread, env))
    },
    take: (thread, env) =>
      Effect.map(findFor(thread, env), (entry) => {
        if (entry === undefined || !unpark(entry)) return undefined
        runtime.fork(Effect.delay(start(thread, env), REPLACE_AFTER_MS))
        return entry
      }),
  }
}
