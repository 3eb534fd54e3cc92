/** Decides when an agent is started ahead of a wake, and who gets it. Its life is that of any process: see `process/Machine.ts`. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import type { Adapter, Spare } from "../adapter/Adapter.ts"
import type { Env, Thread } from "../model/Thread.ts"
import type { Running } from "../process/Owner.ts"
import type { Reclaimer } from "../thread/Services.ts"
import { sessionOf } from "../thread/Verify.ts"
import type { Context } from "./Context.ts"

export interface Waiting {
  readonly process: Running<Spare>
  /** The thread that it was started for. */
  readonly thread: Thread
  readonly adapter: Adapter
  /** All that is fixed when a process starts, as far as the host knows. The adapter's `fits` knows the rest. */
  readonly conditions: unknown
}

export interface Spares extends Pick<Reclaimer, "startSpare" | "takeSpare"> {
  /** The oldest first. */
  readonly all: () => ReadonlyArray<Waiting>
  /** Ends the oldest until only `keep` are left. */
  readonly trim: (keep: number) => Effect.Effect<void>
  /** Ends all, one that is just starting included. */
  readonly close: Effect.Effect<void>
}

/** A spare that is taken is replaced only after this, so that the new one does not slow the wake. */
const REPLACE_AFTER_MS = 2000

const isUnused = ({ process }: Waiting) => process.state()._tag === "Ready" && process.state().members.length === 0

export const make = (context: Context, hasRoom: (agent: string) => Effect.Effect<boolean>): Spares => {
  const { owner, config, fork } = context
  const lock = Semaphore.makeUnsafe(1)
  let waiting: ReadonlyArray<Waiting> = []
  const all = () => (waiting = waiting.filter(isUnused))
  const wanted = () => config().executionConnections.spares
  const conditionsOf = ({ agent, cwd, identity }: Thread, env: Env) => [
    agent,
    cwd,
    identity,
    { ...env },
    config().agents,
  ]

  const findFor = (thread: Thread, env: Env) =>
    Effect.findFirst(all(), ({ process, conditions }) =>
      Equal.equals(conditions, conditionsOf(thread, env))
        ? process.program.fits(sessionOf(thread))
        : Effect.succeed(false),
    ).pipe(Effect.map(Option.getOrUndefined))

  const trim = (keep: number) =>
    Effect.suspend(() => {
      const oldest = all().slice(0, Math.max(0, all().length - keep))
      return Effect.forEach(oldest, ({ process }) => process.retire, { concurrency: "unbounded", discard: true })
    })

  const startProcess = Effect.fnUntraced(function* (thread: Thread, env: Env, { shared, spare }: Adapter) {
    if (shared !== undefined) return (yield* shared.mayBeSpare) ? yield* owner.startShared(shared.program) : undefined
    if (spare === undefined || (all().length >= wanted() && (yield* findFor(thread, env)) !== undefined))
      return undefined
    return yield* owner.startSpare(({ tree }) => spare({ session: sessionOf(thread), env, tree }))
  })

  const start = Effect.fnUntraced(
    function* (thread: Thread, env: Env, adapter: Adapter) {
      if (wanted() === 0 || context.isStopping() || !(yield* hasRoom(thread.agent))) return
      const process = yield* startProcess(thread, env, adapter)
      if (process === undefined) return
      waiting = [...waiting, { process, thread, adapter, conditions: conditionsOf(thread, env) }]
      context.onChange()
      yield* trim(wanted())
    },
    Effect.ignore({ log: "Warn", message: "A spare agent could not be started" }),
    Semaphore.withPermit(lock),
  )

  return {
    all,
    trim,
    close: lock.withPermit(trim(0)),
    startSpare: (thread, env, adapter) => void fork(start(thread, env, adapter)),
    takeSpare: (thread, env, member) =>
      Effect.map(findFor(thread, env), (found) => {
        if (found === undefined || !isUnused(found)) return undefined
        found.process.tell({ _tag: "Join", member })
        waiting = all()
        fork(Effect.delay(start(thread, env, found.adapter), REPLACE_AFTER_MS))
        return found.process
      }),
  }
}
