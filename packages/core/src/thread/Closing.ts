/**
 * A connection is a Scope of four resources: its transport, its output, its processes and its history. They are released in
 * that order, and the finalizer of each writes its own part of the receipt.
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Scope from "effect/Scope"
import { type Part, parts, type Receipt } from "../model/Receipt.ts"
import type { CloseReason } from "../model/Thread.ts"
import { nobody } from "../process/Census.ts"
import type { Process } from "../process/ProcessTable.ts"
import { describe, type ProcessTree } from "../process/ProcessTree.ts"

/** Why and how a connection is to close. */
export interface Plan {
  readonly reason: CloseReason
  /** Whether it follows a probe that found the agent idle. */
  readonly isOrdinary?: boolean
  /** End an agent that does not leave by itself. Only a user's explicit `--force` sets it. */
  readonly force?: boolean | undefined
  /** The native session is being given up, so its history does not matter. */
  readonly fresh?: boolean | undefined
}

type Evidence = Effect.Effect<string, { readonly message: string }>
type Outcome = Exit.Exit<string, { readonly message: string }>

/** One close, with the way to release and confirm each resource. */
export interface Request {
  readonly plan: Plan
  readonly generation: number
  readonly tree: ProcessTree
  readonly transport: Evidence
  readonly output: Evidence
  readonly persistence: Evidence
  /** Whether the processes are shared, and live on for other threads. */
  readonly staysForOthers?: () => boolean
  /** Runs once the processes are gone. */
  readonly afterExit?: Effect.Effect<void>
  readonly timeoutMs: number
  /** Asked when the time is up: while it says yes, the time starts again. */
  readonly isWorking: () => boolean
}

export interface Resources {
  readonly scope: Scope.Closeable
  /** What each finalizer runs. Only `close` sets it. */
  confirm?: (part: Part) => Effect.Effect<unknown>
}

const FORCE_AFTER_MS = 1000
const SECOND_LOOK_MS = 250

const fail = (message: string) => Effect.fail({ message })
const TOO_LATE = { message: "not confirmed in time" }

const inWords = (outcome: Outcome): string =>
  Exit.isSuccess(outcome) ? outcome.value : (Cause.prettyErrors(outcome.cause)[0]?.message ?? "interrupted")

const named = (processes: ReadonlyArray<Process>) => processes.map(({ pid, name }) => ({ pid, name }))

/** "Cannot see" is never "gone". Only the user can say that, and the receipt then claims no more than their word. */
const unseen = (place: string, { force }: Plan): Evidence =>
  force
    ? Effect.succeed(`not seen: they were in ${place}, and the user declared them gone with --force`)
    : fail(`they are in ${place} and cannot be seen from here, so recover it there, or declare them gone with --force`)

/** If the surrounding Scope closes first, the resources are abandoned: nothing is asked of the agent, or signalled. */
export const acquire: Effect.Effect<Resources, never, Scope.Scope> = Effect.gen(function* () {
  const resources: Resources = { scope: yield* Scope.fork(yield* Effect.scope) }
  // The output ends before the processes: whoever still holds it is the agent, even if its launcher has exited.
  for (const part of parts.toReversed()) {
    yield* Scope.addFinalizerExit(resources.scope, () => resources.confirm?.(part) ?? Effect.void)
  }
  return resources
})

/** Whether `close` may still be called. */
export const isOpen = ({ confirm }: Resources): boolean => confirm === undefined

export const close: (resources: Resources, request: Request) => Effect.Effect<Receipt> = Effect.fnUntraced(
  function* (resources, request) {
    const {
      plan,
      generation,
      tree,
      timeoutMs,
      isWorking,
      staysForOthers = () => false,
      afterExit = Effect.void,
    } = request
    const timeIsUp = Deferred.makeUnsafe<never, typeof TOO_LATE>()
    const notForcing = Latch.makeUnsafe(true)
    const late: Outcome = Exit.fail(TOO_LATE)
    const outcomes: Record<Part, Outcome> = { transport: late, processes: late, output: late, persistence: late }
    const ended: Array<Process> = []
    let remaining = nobody
    let whyNotEnded: string | undefined

    const inTime = <A>(effect: Effect.Effect<A, { readonly message: string }>) =>
      Deferred.isDoneUnsafe(timeIsUp) ? Effect.fail(TOO_LATE) : Effect.raceFirst(effect, Deferred.await(timeIsUp))

    const end = (kind: "agents" | "helpers") =>
      Effect.match(tree.end(kind), {
        onSuccess: (processes) => void ended.push(...processes),
        onFailure: ({ message }) => void (whyNotEnded ??= message),
      })

    const processes = Effect.gen(function* () {
      if (tree.hiddenIn !== undefined) return yield* unseen(tree.hiddenIn, plan)
      if (staysForOthers()) return "the shared agent never held the session, and stays for other threads"
      yield* Effect.exit(inTime(Effect.all([tree.awaitAgents, end("helpers"), afterExit])))
      yield* notForcing.await
      // The last word is the process table's, even when the time is up.
      remaining = yield* tree.census
      const survivors = [...remaining.agents, ...remaining.helpers]
      if (survivors.length > 0) return yield* fail(whyNotEnded ?? `still running: ${describe(survivors)}`)
      if (tree.doubt !== undefined && !plan.force) return yield* fail(`none was seen, but ${tree.doubt}`)
      if (tree.doubt !== undefined) return `none was seen, and the user declared them gone with --force: ${tree.doubt}`
      return `the agent and its helpers are gone${ended.length > 0 ? `; ended ${describe(ended)}` : ""}`
    })

    /** Returns when the Scope has closed, or the time is up. */
    const wait = Effect.fnUntraced(function* (closed: Effect.Effect<unknown>) {
      const closesWithin = (ms: number) => Effect.map(Effect.timeoutOption(closed, ms), Option.isSome)
      const mayEnd = plan.force && tree.hiddenIn === undefined
      if (mayEnd && !(yield* closesWithin(plan.reason === "recover" ? 0 : FORCE_AFTER_MS))) {
        notForcing.closeUnsafe()
        yield* Effect.ensuring(Effect.andThen(end("agents"), end("helpers")), notForcing.open)
        if (whyNotEnded !== undefined) return
      }
      do {
        if (yield* closesWithin(timeoutMs)) return
      } while (isWorking())
      // The time may have passed while the machine slept, before the agent had any.
      yield* closesWithin(SECOND_LOOK_MS)
    })

    resources.confirm = (part) =>
      Effect.map(
        Effect.exit(part === "processes" ? processes : inTime(request[part])),
        (exit) => (outcomes[part] = exit),
      )
    const startedAt = yield* Clock.currentTimeMillis
    if (!staysForOthers()) yield* tree.beginClose
    // A timeout around `Scope.close` does not shorten it. So it is forked, and each finalizer minds the time itself.
    const closing = yield* Effect.forkDetach(Scope.close(resources.scope, Exit.void), { startImmediately: true })
    yield* Effect.ensuring(wait(Fiber.await(closing)), Deferred.fail(timeIsUp, TOO_LATE))
    yield* Fiber.await(closing)

    const at = yield* Clock.currentTimeMillis
    return {
      generation,
      reason: plan.reason,
      complete: parts.every((part) => Exit.isSuccess(outcomes[part])),
      ...Record.map(outcomes, (outcome) => Exit.isSuccess(outcome)),
      evidence: Record.map(outcomes, inWords),
      ended: named(ended),
      jobsLeft: named([...remaining.jobs, ...remaining.detached]),
      survivors: named([...remaining.agents, ...remaining.helpers]),
      at,
      durationMs: at - startedAt,
    }
  },
)
