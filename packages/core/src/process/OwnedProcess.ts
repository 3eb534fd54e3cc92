/** Runs the process machine for one agent process. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { AdapterError } from "../model/AdapterError.ts"
import * as Machine from "./Machine.ts"
import type { ProcessTree } from "./ProcessTree.ts"

/** What an adapter has started in a process that held no session yet. */
export interface Program {
  /** Asks it to exit, and may say how. A spare that stays all the same is ended by the host. */
  readonly dismiss: Effect.Effect<string | void, AdapterError>
}

export interface OwnedProcess {
  readonly tree: ProcessTree
  /** Holds its program's pipes. */
  readonly scope: Scope.Closeable
  readonly state: () => Machine.State
  readonly tell: (input: Machine.Input) => void
  /** Waits until its threads have decided on the unload under way, and gives whether it goes ahead. */
  readonly decision: Effect.Effect<boolean>
  /** Asks its program to exit, once, and gives the answer to every caller. */
  readonly dismiss: Program["dismiss"]
  /** Ends it if nobody needs it, and then waits until it has gone. */
  readonly retire: Effect.Effect<void>
}

export interface Options {
  readonly tree: ProcessTree
  readonly members: ReadonlyArray<Machine.Member>
  readonly dismiss: Program["dismiss"]
  /** A shared process that has had a member is only ever asked to exit. */
  readonly isShared?: boolean
  /** For how many milliseconds it stays with no member. */
  readonly lingerMs: () => number
  /** Runs an effect for as long as the host lives. */
  readonly fork: (effect: Effect.Effect<unknown>) => Fiber.Fiber<unknown>
  readonly onReleased: () => void
}

/** How long a spare is given to exit. Ending it then loses nothing. */
const SPARE_EXIT_MS = 2000

export const make: (options: Options) => Effect.Effect<OwnedProcess> = Effect.fnUntraced(function* (options: Options) {
  const { tree, fork } = options
  const scope = yield* Scope.make()
  const dismiss = yield* Effect.cached(options.dismiss)
  const released = Deferred.makeUnsafe<void>()
  let state: Machine.State = { _tag: "Starting", members: options.members }
  let decision = Deferred.makeUnsafe<boolean>()
  let wasUsed = false
  let timer: Fiber.Fiber<unknown> | undefined

  const release = Effect.suspend(() => {
    options.onReleased()
    return Effect.andThen(Scope.close(scope, Exit.void), Deferred.succeed(released, undefined))
  })

  const end = Effect.gen(function* () {
    yield* tree.beginClose
    const exit = Effect.andThen(Effect.ignore(dismiss, { log: "Debug" }), tree.awaitAgents)
    const patience = options.isShared && wasUsed ? Infinity : SPARE_EXIT_MS
    if (Option.isNone(yield* Effect.timeoutOption(exit, patience))) yield* tree.end("agents")
    yield* tree.end("helpers")
  }).pipe(Effect.ignore({ log: "Warn", message: "An agent that nobody needs could not be ended" }))

  const retire = Effect.suspend(() => {
    const wasStopped = state._tag === "Stopped"
    tell({ _tag: "Retire" })
    return !wasStopped && state._tag === "Stopped" ? Deferred.await(released) : Effect.void
  })

  const actions: Record<Machine.Action, () => unknown> = {
    StartTimer: () =>
      (timer = fork(
        Effect.delay(
          Effect.sync(() => tell({ _tag: "Retire" })),
          options.lingerMs(),
        ),
      )),
    AllConsented: () => Deferred.doneUnsafe(decision, Effect.succeed(true)),
    CalledOff: () => Deferred.doneUnsafe(decision, Effect.succeed(false)),
    AskToExit: () => fork(Effect.exit(dismiss)),
    EnsureExit: () => fork(Effect.ensuring(end, release)),
    Release: () => fork(release),
  }

  const tell = (input: Machine.Input): void => {
    const [next, ...due] = Machine.transition(state, input)
    if (next === state) return
    if (next._tag === "Draining" && state._tag !== "Draining") decision = Deferred.makeUnsafe()
    state = next
    wasUsed ||= next.members.length > 0
    timer?.interruptUnsafe()
    for (const action of due) actions[action]()
  }

  return {
    tree,
    scope,
    state: () => state,
    tell,
    decision: Effect.suspend(() => Deferred.await(decision)),
    dismiss,
    retire,
  }
})
