import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Scope from "effect/Scope"
import * as Metrics from "./Metrics.ts"
import type { Finding } from "../model/Blocker.ts"
import { hiddenIn, type Lineage, members } from "../process/Census.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { TorporError } from "../model/TorporError.ts"
import type { Actor, Link } from "./Actor.ts"
import * as Closing from "./Closing.ts"
import { open, within } from "./Load.ts"
import { type Receipt, shortfall } from "../model/Receipt.ts"
import * as Signals from "./internal/Signals.ts"
import * as Verify from "./Verify.ts"

/** How long to wait for an agent that nobody holds. Asking again is cheap, so it is short. */
const UNHELD_TIMEOUT_MS = 2000

/** The last moment at which the store, the agent or another member of its group can call the close off. */
const consent = Effect.fnUntraced(function* (actor: Actor, link: Link, plan: Closing.Plan, saved: boolean) {
  if (plan.agree === undefined) return true
  const { release } = link.connection
  const objections: ReadonlyArray<Finding> =
    saved && release !== undefined
      ? yield* within(10)(release).pipe(
          Effect.catch(({ message }) => Effect.succeed([{ kind: "unknown" as const, detail: message }])),
          Effect.onError(() => plan.agree?.(false) ?? Effect.void),
        )
      : []
  const consents = saved && objections.length === 0
  actor.watch.objection = objections.map(({ detail }) => detail).join(", ") || undefined
  if (yield* plan.agree(consents)) return true

  if (consents && release !== undefined) {
    yield* Effect.catch(open(actor, link), ({ message }) => Effect.sync(() => (link.exited ??= message)))
  }
  // An exit is ignored during a close, so one that happened meanwhile is told again.
  yield* actor.call(Effect.suspend(() => actor.step({ _tag: "CloseRefused", exited: link.exited })))
  return false
})

/** Stands in for the word of an agent that did not leave gracefully. */
const checkHistory = Effect.fnUntraced(function* (actor: Actor) {
  const session = Verify.sessionOf(actor.thread)
  if (session.resume === null) return "the session has no history yet"
  const adapter = yield* actor.runtime.adapters.get(actor.thread.agent)
  if (adapter.checkHistory === undefined) return "the agent's history can only be checked at the next resume"
  // Another program that holds the session refuses the next resume. It does not make this close uncertain.
  yield* Effect.catchIf(
    adapter.checkHistory(session),
    ({ kind }) => kind === "held",
    () => Effect.void,
  )
  return "the history check passed"
})

const gather = Effect.fnUntraced(function* (actor: Actor, plan: Closing.Plan) {
  const { link, runtime, thread } = actor
  // A connection is closed once. Later, and for a dead host's, the evidence is the process table and the history.
  const held = link?.closing === undefined ? link : undefined
  const tree =
    link?.tree ??
    (thread.lineage ? ProcessTree.inherit(runtime.table, thread.lineage) : yield* ProcessTree.make(runtime.table))

  const persistence = () => {
    if (plan.fresh) return Effect.succeed("the native session was given up")
    if (plan.reason === "refused") return Effect.succeed("no message was sent")
    return held && !plan.force && plan.reason !== "crash" ? held.connection.close.persistence : checkHistory(actor)
  }
  let { turnsEnded } = actor
  const closing = yield* Closing.begin({
    plan,
    tree,
    hiddenIn: hiddenIn(tree.lineage(), runtime.table),
    generation: thread.generation,
    scope: held?.scope ?? (yield* Scope.make()),
    closers: { ...(held?.connection.close ?? Closing.unheld), persistence: persistence() },
    timeoutMs: held ? runtime.config().executionConnections.idleUnload.closeTimeoutMs : UNHELD_TIMEOUT_MS,
    isWorking: () => {
      const worked = turnsEnded !== (turnsEnded = actor.turnsEnded)
      return plan.agree !== undefined && (worked || actor.state.turn !== null)
    },
  }).pipe(
    Effect.tap((closing) => Effect.sync(() => held && (held.closing = closing))),
    Effect.uninterruptible,
  )
  const receipt = yield* Effect.ensuring(closing.receipt, held ? Effect.void : closing.abandon)
  return { receipt, lineage: tree.lineage() }
})

const stillRunning = (actor: Actor, lineages: ReadonlyArray<Lineage>) =>
  Effect.filter(
    lineages,
    (lineage) =>
      ProcessTree.inherit(actor.runtime.table, lineage).census.pipe(
        Effect.match({ onSuccess: (census) => members(census).length > 0, onFailure: () => true }),
      ),
    { concurrency: "unbounded" },
  )

/** On the actor's fiber, after every signal that the agent emitted. Torpor's own store is part of the barrier. */
const conclude = Effect.fnUntraced(function* (actor: Actor, gathered: Receipt, leftovers: ReadonlyArray<Lineage>) {
  for (const request of actor.requests.keys()) Signals.resolve(actor, request, null)
  const receipt = yield* Effect.match(actor.save(), {
    onSuccess: () => gathered,
    onFailure: ({ message }): Receipt => ({
      ...gathered,
      complete: false,
      persistence: false,
      evidence: { ...gathered.evidence, persistence: message },
    }),
  })
  const { reason, complete } = receipt
  actor.lastReceipt = receipt
  actor.journal.addReceipt(receipt)
  yield* Metric.update(Metric.withAttributes(Metrics.closes, { reason, complete: String(complete) }), 1)
  yield* Effect.annotateLogs(Effect.logInfo(complete ? "unloaded" : "quarantined"), { reason })

  if (!complete) {
    const afterCrash = actor.thread.quarantine?.afterCrash ?? (reason === "crash" || reason === "shutdown")
    return yield* actor.quarantine(shortfall(receipt), afterCrash)
  }
  const { link } = actor
  yield* actor.unlink()
  actor.journal.update({ lineage: null, quarantine: null, leftovers })
  yield* actor.step({ _tag: "Closed" })
  const mayWake = actor.state.phase === "unloaded" && (reason === "timeout" || reason === "cap" || reason === "manual")
  if (link !== undefined && mayWake) actor.runtime.reclaimer().spares.prepare(actor.thread, link.env)
})

/** The work of the `unloading` phase. `saved` says whether the store took that change of state. */
export const unload: (actor: Actor, plan: Closing.Plan, saved: boolean) => Effect.Effect<void, TorporError> = Effect.fn(
  "Thread.unload",
)(function* (actor, plan, saved) {
  if (actor.link !== undefined && !(yield* consent(actor, actor.link, plan, saved))) return
  const { receipt, lineage } = yield* gather(actor, plan)
  const earlier = yield* stillRunning(actor, actor.thread.leftovers)
  yield* actor.call(conclude(actor, receipt, receipt.jobsLeft.length > 0 ? [...earlier, lineage] : earlier))
})
