/** What a loaded thread holds: its agent's connection, and its place in the agent's process. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Adapter, Connection, Shared } from "../adapter/Adapter.ts"
import type { Env, Identity, Thread } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import type { Member } from "../process/Machine.ts"
import type { OwnedProcess } from "../process/OwnedProcess.ts"
import type { Owner } from "../process/Owner.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import type { Actor } from "./Actor.ts"
import { explained } from "./Calls.ts"
import * as Closing from "./Closing.ts"
import * as Verify from "./Verify.ts"

export interface Start {
  readonly adapter: Adapter
  readonly env: Env
  readonly identity: Identity
  /** The message that wakes the thread, if one does. */
  readonly startedFor: string | undefined
}

export interface Link extends Start {
  readonly connection: Connection
  readonly process: OwnedProcess
  readonly member: Member
  readonly tree: ProcessTree
  /** When it was started, on the monotonic clock. */
  readonly startedAt: number
  /** The shared process that it has joined, if any: its own `process`, or else a wrapper. */
  readonly shared: OwnedProcess | undefined
  readonly resources: Closing.Resources
  /** Holds the pipes, and the place in the process. */
  readonly scope: Scope.Closeable
}

/** Lets go of the pipes and the process. It signals nothing. */
export const dispose = (link: Link): Effect.Effect<void> => Scope.close(link.scope, Exit.void)

/** A spare that has become out of date must go first, or the thread would join it all the same. */
const enterShared = Effect.fnUntraced(function* (owner: Owner, { program }: Shared, thread: Thread, member: Member) {
  const resting = owner.current(program)
  if (resting?.state().members.length === 0 && !(yield* resting.program.fits(Verify.sessionOf(thread))))
    yield* resting.retire
  return yield* Effect.acquireRelease(owner.enter(program, member), (process) =>
    Effect.sync(() => process.tell({ _tag: "Leave", member })),
  )
})

/** A process that is the thread's alone. If no connection is made in it, a spare that was taken for one is ended. */
const leaveOwn = (process: OwnedProcess, member: Member) => (exit: Exit.Exit<unknown, unknown>) => {
  // A connection was made, so ending its agent is the business of its close. `retire` must not do that.
  if (Exit.isSuccess(exit)) process.tell({ _tag: "Exited" })
  process.tell({ _tag: "Leave", member })
  return process.retire
}

type Steps = Pick<Closing.Request, "transport" | "output" | "staysForOthers" | "afterExit">

/** The close of one of a group's threads. The last one to close stops the process. A refused resume leaves it running. */
const inGroup = ({ process, member, connection: { close } }: Link, { reason }: Closing.Plan): Steps => {
  const staysForOthers = () => reason === "refused" && process.state()._tag !== "Stopped"
  const gaveUp = "the session gave up its share of the agent's stdin"
  return {
    staysForOthers,
    transport: Effect.gen(function* () {
      if (staysForOthers()) return yield* Effect.as(Effect.ignore(close.transport, { log: "Debug" }), gaveUp)
      process.tell({ _tag: "Close", member })
      return (process.state()._tag === "Stopped" ? yield* process.dismiss : undefined) ?? gaveUp
    }),
    output: Effect.suspend(() => (staysForOthers() ? Effect.succeed("the session has no output") : close.output)),
  }
}

/** The close of a thread with processes of its own. A wrapper stops with its last thread. A refused resume leaves it running. */
const alone = ({ shared: wrapper, member, connection: { close } }: Link, { reason }: Closing.Plan): Steps => ({
  transport: Effect.suspend(() => close.transport),
  output: Effect.suspend(() => close.output),
  afterExit: Effect.suspend(() => {
    wrapper?.tell({ _tag: "Leave", member })
    return wrapper === undefined || reason === "refused" ? Effect.void : wrapper.retire
  }),
})

export const stepsToClose = (link: Link, plan: Closing.Plan): Steps =>
  link.process === link.shared ? inGroup(link, plan) : alone(link, plan)

/** Starts the agent, or joins one that is running: a spare, or a shared process. */
export const make: (actor: Actor, start: Start) => Attempt<Link> = Effect.fnUntraced(function* (
  actor: Actor,
  start: Start,
) {
  const { owner, reclaimer, clock } = actor.services
  const { adapter, env, identity } = start
  const { thread } = actor.snapshot()
  const member = { threadId: thread.id }
  const startedAt = clock.elapsed()
  const scope = yield* Scope.make()

  return yield* Effect.gen(function* () {
    const spare = adapter.shared ? undefined : yield* reclaimer.takeSpare({ ...thread, identity }, env, member)
    if (spare === undefined) yield* reclaimer.makeRoom(thread.agent)
    const shared = adapter.shared && (yield* explained(actor, enterShared(owner, adapter.shared, thread, member)))
    const group = adapter.shared?.isGroup ? shared : undefined
    const process = group ?? spare ?? (yield* owner.open(member, shared))
    if (group === undefined) yield* Scope.addFinalizerExit(scope, leaveOwn(process, member))
    const { tree } = process

    // The marker is on disk before any process carries it, so that no crash leaves one that nobody can find.
    const generation = yield* actor.ask({ _tag: "BeginGeneration", identity, lineage: tree.lineage() })
    const launch = (shared ?? spare)?.program.bind ?? adapter.launch
    const session = Verify.sessionOf(thread)
    const connection = yield* explained(actor, launch({ session, env, tree, emit: actor.emitter(generation) }))
    if (connection.processes?.commandsLeaveGroup) tree.trustGroup()
    return { ...start, connection, process, member, tree, startedAt, shared, resources: yield* Closing.acquire, scope }
  }).pipe(
    Scope.provide(scope),
    Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
  )
})
