import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { Connection } from "../adapter/Adapter.ts"
import { nobody } from "../process/Census.ts"
import type { Process } from "../process/ProcessTable.ts"
import { describe, type ProcessTree } from "../process/ProcessTree.ts"
import { type Part, parts, type Receipt } from "../model/Receipt.ts"
import type { CloseReason } from "../model/Thread.ts"

/** Why and how a connection is to close. */
export interface Plan {
  readonly reason: CloseReason
  /** End an agent that does not leave by itself. Only a user's explicit `--force` sets it. */
  readonly force?: boolean
  /** The native session is being given up, so its history does not matter. */
  readonly fresh?: boolean
  /** Set where the agent may still refuse. It takes this connection's consent, and gives that of its whole group. */
  readonly agree?: (consent: boolean) => Effect.Effect<boolean>
}

type Evidence = Effect.Effect<string, { readonly message: string }>

export interface Request {
  readonly plan: Plan
  readonly generation: number
  readonly scope: Scope.Closeable
  readonly tree: ProcessTree
  /** Where the tree's processes are, if they cannot be seen from here. */
  readonly hiddenIn: string | undefined
  readonly closers: Omit<Connection["close"], "persistence"> & { readonly persistence: Evidence }
  readonly timeoutMs: number
  /** Asked when the deadline passes: while it says yes, the deadline starts again. */
  readonly isWorking: () => boolean
}

export interface Closing {
  /** What the finalizers have confirmed by the deadline. They run on after it. */
  readonly receipt: Effect.Effect<Receipt>
  /** Stops waiting for evidence, and lets go of the Scope's resources. It signals nothing. */
  readonly abandon: Effect.Effect<void>
}

/** The evidence for a connection that nobody holds: a dead host's, or one that has been closed before. */
export const unheld: Pick<Connection["close"], "transport" | "output"> = {
  transport: Effect.succeed("no host holds it open"),
  output: Effect.succeed("no host reads it"),
}

const FORCE_AFTER_MS = 1000
const SECOND_LOOK_MS = 250

const named = (processes: ReadonlyArray<Process>) => processes.map(({ pid, name }) => ({ pid, name }))

/** "Cannot see" is never "gone". Only the user can say that, and the receipt then claims no more than their word. */
const unseen = (place: string, { force = false }: Plan) => ({
  confirmed: force,
  evidence: force
    ? `not seen: they were in ${place}, and the user declared them gone with --force`
    : `they are in ${place} and cannot be seen from here, so recover it there, or declare them gone with --force`,
})

const forEachPart = <A>(value: (part: Part) => A): Record<Part, A> => ({
  transport: value("transport"),
  processes: value("processes"),
  output: value("output"),
  persistence: value("persistence"),
})

/**
 * Closes a connection's Scope. Four finalizers, which run before the adapter's own, each write one part of the receipt,
 * since `Scope.close` itself has no result.
 */
export const begin: (request: Request) => Effect.Effect<Closing> = Effect.fnUntraced(function* (request) {
  const { plan, generation, scope, tree, closers } = request
  const startedAt = yield* Clock.currentTimeMillis
  const abandoned = Deferred.makeUnsafe<void>()
  const found = new Map<Part, { readonly confirmed: boolean; readonly evidence: string }>()
  const ended: Array<Process> = []

  const end = (role: "agents" | "helpers") => Effect.map(tree.end(role), (processes) => ended.push(...processes))
  /** A session that never opened has no part in the processes that other threads share. */
  const leaves = () => plan.reason === "refused" && closers.leavesTree?.() === true
  const gone = () =>
    leaves()
      ? "the shared agent never held the session, and stays for other threads"
      : `the agent and its helpers are gone${ended.length > 0 ? `; ended ${describe(ended)}` : ""}`
  const awaitExit = Effect.andThen(tree.awaitAgents, end("helpers"))
  const gather: Record<Part, Evidence> = {
    transport: closers.transport,
    // Before the processes: whoever still holds the output is the agent, even if its launcher has exited.
    output: closers.output,
    processes: Effect.suspend(() => Effect.map(leaves() ? Effect.succeed(0) : awaitExit, gone)),
    persistence: closers.persistence,
  }
  const note = (part: Part, exit: Exit.Exit<string, { readonly message: string }>) =>
    found.set(
      part,
      Exit.isSuccess(exit)
        ? { confirmed: true, evidence: exit.value }
        : { confirmed: false, evidence: Cause.prettyErrors(exit.cause)[0]?.message ?? "interrupted" },
    )
  for (const part of parts.toReversed()) {
    const finalizer = Effect.map(Effect.exit(gather[part]), (exit) => note(part, exit))
    yield* Scope.addFinalizer(scope, Effect.raceFirst(Deferred.await(abandoned), finalizer))
  }

  if (plan.reason === "refused") closers.refused?.()
  if (!leaves()) yield* tree.beginClose
  // A timeout around `Scope.close` does not shorten it. So it is forked, and the deadline is on the wait.
  const closed = Fiber.await(yield* Effect.forkDetach(Scope.close(scope, Exit.void), { startImmediately: true }))
  const closesWithin = (ms: number) => Effect.map(Effect.timeoutOption(closed, ms), Option.isSome)

  const wait = Effect.gen(function* () {
    if (plan.force && !(yield* closesWithin(plan.reason === "recover" ? 0 : FORCE_AFTER_MS))) {
      const forced = yield* Effect.exit(Effect.as(Effect.andThen(end("agents"), end("helpers")), "forced"))
      if (Exit.isFailure(forced)) return void note("processes", forced)
    }
    do {
      if (yield* closesWithin(request.timeoutMs)) return
    } while (request.isWorking())
    // The deadline may have passed while the machine slept, before the agent had any time.
    yield* closesWithin(SECOND_LOOK_MS)
  })

  const receipt = Effect.gen(function* () {
    yield* wait
    // The last word on processes is the process table's.
    const census = yield* Effect.exit(tree.census)
    const { agents, helpers, jobs, detached } = Exit.isSuccess(census) && !leaves() ? census.value : nobody
    const survivors = [...agents, ...helpers]
    if (request.hiddenIn !== undefined) found.set("processes", unseen(request.hiddenIn, plan))
    else if (survivors.length === 0) note("processes", Exit.map(census, gone))
    else if (found.get("processes")?.confirmed !== false) {
      found.set("processes", { confirmed: false, evidence: `still running: ${describe(survivors)}` })
    }

    const at = yield* Clock.currentTimeMillis
    const confirmed = (part: Part) => found.get(part)?.confirmed ?? false
    return {
      generation,
      reason: plan.reason,
      complete: parts.every(confirmed),
      ...forEachPart(confirmed),
      evidence: forEachPart((part) => found.get(part)?.evidence ?? "not confirmed in time"),
      ended: named(ended),
      jobsLeft: named([...jobs, ...detached]),
      survivors: named(survivors),
      at,
      durationMs: at - startedAt,
    }
  })

  return { receipt, abandon: Effect.asVoid(Effect.andThen(Deferred.succeed(abandoned, undefined), closed)) }
})
