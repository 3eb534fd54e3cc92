/** Runs the process machine for one agent process. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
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

/** What the processes of one host have in common. */
export interface Host {
  /** Runs an effect for as long as the host lives. */
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  /** Those that have not been released. */
  readonly processes: Set<OwnedProcess>
}

export interface Sharing {
  /** For how many milliseconds it stays once nobody needs it. */
  readonly lingerMs: () => number
}

/** How long a spare waits for its first member. */
const SPARE_MS = 30 * 60_000
/** How long a spare is given to exit. Ending it then loses nothing. */
const SPARE_EXIT_MS = 2000

export class OwnedProcess {
  readonly tree: ProcessTree
  /** Holds its program's pipes. */
  readonly scope: Scope.Closeable = Scope.makeUnsafe()
  /** Absent in a process that was opened for one thread, whose connection starts and stops the agent. */
  readonly program?: Program
  readonly #host: Host
  readonly #sharing: Sharing | undefined
  #state: Machine.State
  #wasUsed = false
  #decision = Deferred.makeUnsafe<boolean>()
  #timer?: Fiber.Fiber<unknown>
  #ending?: Fiber.Fiber<unknown>
  #dismissal?: Fiber.Fiber<string | void, AdapterError>

  constructor(host: Host, tree: ProcessTree, members: ReadonlyArray<Machine.Member>, sharing?: Sharing) {
    this.tree = tree
    this.#host = host
    this.#sharing = sharing
    this.#state = { _tag: "Starting", members }
    host.processes.add(this)
  }

  readonly state = (): Machine.State => this.#state

  readonly tell = (input: Machine.Input): void => {
    const [next, ...actions] = Machine.transition(this.#state, input)
    if (next === this.#state) return
    if (next._tag === "Draining" && this.#state._tag !== "Draining") this.#decision = Deferred.makeUnsafe()
    this.#state = next
    this.#wasUsed ||= next.members.length > 0
    this.#timer?.interruptUnsafe()
    for (const action of actions) this.#perform(action)
  }

  /** Waits until its threads have decided on the unload under way, and gives whether it goes ahead. */
  get decision(): Effect.Effect<boolean> {
    return Effect.suspend(() => Deferred.await(this.#decision))
  }

  /** Asks its program to exit, once, and gives the answer to every caller. */
  get dismiss(): Program["dismiss"] {
    return Effect.suspend(() => Fiber.join((this.#dismissal ??= this.#host.fork(this.program?.dismiss ?? Effect.void))))
  }

  /** Ends it if nobody needs it, and then waits until it has gone. */
  get retire(): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (this.#state._tag === "Stopped") return Effect.void
      this.tell({ _tag: "Retire" })
      return this.#ending === undefined ? Effect.void : Effect.asVoid(Fiber.await(this.#ending))
    })
  }

  /** Lets go of its pipes, and forgets it. Nothing is signalled. */
  get release(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.#host.processes.delete(this)
      return Scope.close(this.scope, Exit.void)
    })
  }

  #perform(action: Machine.Action): unknown {
    const { fork } = this.#host
    switch (action) {
      case "StartTimer": {
        const lingerMs = this.#wasUsed ? (this.#sharing?.lingerMs() ?? Infinity) : SPARE_MS
        return (this.#timer = fork(Effect.map(Effect.sleep(lingerMs), () => this.tell({ _tag: "Retire" }))))
      }
      case "AllConsented":
      case "CalledOff":
        return Deferred.doneUnsafe(this.#decision, Effect.succeed(action === "AllConsented"))
      case "AskToExit":
        return fork(Effect.exit(this.dismiss))
      case "EnsureExit": {
        // A shared process that has had a member is only ever asked to exit.
        const patienceMs = this.#sharing && this.#wasUsed ? Infinity : SPARE_EXIT_MS
        return (this.#ending = fork(Effect.ensuring(end(this, patienceMs), this.release)))
      }
      case "Release":
        return fork(this.release)
    }
  }
}

const end = Effect.fnUntraced(
  function* ({ tree, dismiss }: OwnedProcess, patienceMs: number) {
    yield* tree.beginClose
    const exit = Effect.andThen(Effect.ignore(dismiss, { log: "Debug" }), tree.awaitAgents)
    if (Option.isNone(yield* Effect.timeoutOption(exit, patienceMs))) yield* tree.end("agents")
    yield* tree.end("helpers")
  },
  Effect.ignore({ log: "Warn", message: "An agent that nobody needs could not be ended" }),
)
