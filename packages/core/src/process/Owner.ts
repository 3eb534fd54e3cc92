/** Every agent process of one host begins here, whether it is one thread's, a spare, or shared. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { AdapterError } from "../model/AdapterError.ts"
import type { Member } from "./Machine.ts"
import { OwnedProcess, type Program, type Sharing } from "./OwnedProcess.ts"
import { ProcessTable } from "./ProcessTable.ts"
import * as ProcessTree from "./ProcessTree.ts"

export type { Program }

/** Starts a program in the tree of that process, without waiting for it. A shared one tells the process when it has `Exited`. */
export type Start<A> = (process: OwnedProcess) => Effect.Effect<A, AdapterError, Scope.Scope>

/** A program of which one process runs at a time, for as long as somebody needs it. */
export interface SharedProgram<A extends Program> extends Sharing {
  readonly start: Start<A>
}

export type Running<A extends Program> = OwnedProcess & { readonly program: A }

export interface Owner {
  readonly table: ProcessTable["Service"]
  /** Whether every process has been released. */
  readonly isEmpty: () => boolean
  /** A process for one thread alone, which its adapter then launches, by itself or through a wrapper. */
  readonly open: (member: Member, wrapper?: OwnedProcess) => Effect.Effect<OwnedProcess>
  /** Starts a process that waits for a member, for half an hour at most. `start` may decide against it. */
  readonly startSpare: <A extends Program>(
    start: Start<A | undefined>,
  ) => Effect.Effect<Running<A> | undefined, AdapterError>
  /** The same for a shared program, unless it is running. */
  readonly startShared: <A extends Program>(
    shared: SharedProgram<A>,
  ) => Effect.Effect<Running<A> | undefined, AdapterError>
  /** Joins the shared program's process, which is started if need be. It waits out an unload that is being decided. */
  readonly enter: <A extends Program>(
    shared: SharedProgram<A>,
    member: Member,
  ) => Effect.Effect<Running<A>, AdapterError>
  /** The shared program's process, unless there is none or it has been stopped. */
  readonly current: <A extends Program>(shared: SharedProgram<A>) => Running<A> | undefined
}

const LAST_DISMISSAL_MS = 3000

/**
 * `record` stores a tree that belongs to no one thread, so that it can be found after a crash. When the Scope closes, what
 * still runs is asked to exit, and nothing is signalled.
 */
export const make: (
  record: (tree: ProcessTree.ProcessTree) => Effect.Effect<void, { readonly message: string }>,
) => Effect.Effect<Owner, never, ProcessTable | Scope.Scope> = Effect.fnUntraced(function* (record) {
  const table = yield* ProcessTable
  const host = { fork: yield* FiberSet.makeRuntime(), processes: new Set<OwnedProcess>() }
  const latest = new Map<SharedProgram<Program>, Running<Program>>()
  const lock = Semaphore.makeUnsafe(1)

  const run = Effect.fnUntraced(function* <A extends Program>(
    start: Start<A | undefined>,
    members: ReadonlyArray<Member>,
    sharing?: Sharing,
  ) {
    const tree = yield* ProcessTree.make(table)
    const process = new OwnedProcess(host, tree, members, sharing)
    // The marker is on disk before any process carries it.
    const program = yield* record(tree).pipe(
      Effect.mapError(({ message }) => new AdapterError({ kind: "agent", message })),
      Effect.andThen(() => start(process)),
      Scope.provide(process.scope),
      Effect.onExit((exit) => (Exit.isSuccess(exit) && exit.value !== undefined ? Effect.void : process.release)),
    )
    if (program === undefined) return undefined
    const running = Object.assign(process, { program })
    running.tell({ _tag: "Started" })
    yield* Effect.ignore(record(tree), { log: "Warn" })
    return running
  })

  const current = <A extends Program>(shared: SharedProgram<A>) => {
    // Each entry was made by the `start` of its own key.
    const process = latest.get(shared) as Running<A> | undefined
    return process?.state()._tag === "Stopped" ? undefined : process
  }
  const runShared = <A extends Program>(shared: SharedProgram<A>, members: ReadonlyArray<Member>) =>
    Effect.map(run(shared.start, members, shared), (process) => {
      if (process === undefined) throw new Error("a shared program started nothing")
      latest.set(shared, process)
      return process
    })

  const letGo = ({ dismiss, release }: OwnedProcess) =>
    Effect.andThen(Effect.exit(Effect.timeoutOption(dismiss, LAST_DISMISSAL_MS)), release)
  yield* Effect.addFinalizer(() => Effect.forEach([...host.processes], letGo, { concurrency: "unbounded" }))

  return {
    table,
    current,
    isEmpty: () => host.processes.size === 0,
    open: (member, wrapper) =>
      Effect.map(ProcessTree.make(table, wrapper?.tree), (tree) => {
        const process = new OwnedProcess(host, tree, [member])
        process.tell({ _tag: "Started" })
        return process
      }),
    startSpare: (start) => run(start, []),
    startShared: (shared) =>
      lock.withPermit(Effect.suspend(() => (current(shared) === undefined ? runShared(shared, []) : Effect.undefined))),
    enter: Effect.fnUntraced(function* <A extends Program>(shared: SharedProgram<A>, member: Member) {
      for (let process = current(shared); process !== undefined; process = current(shared)) {
        process.tell({ _tag: "Join", member })
        if (process.state().members.includes(member)) return process
        yield* process.decision
      }
      return yield* runShared(shared, [member])
    }, Semaphore.withPermit(lock)),
  } satisfies Owner
})
