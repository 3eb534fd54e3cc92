/** The commands that end connections: unload, remove and stop. */
import * as Effect from "effect/Effect"
import { attempt } from "../thread/Attempt.ts"
import { type Blocker, type Finding, isUnfinished } from "../model/Blocker.ts"
import type { Roster } from "../idle/Eligibility.ts"
import * as Verdict from "../thread/Verdict.ts"
import { hiddenIn } from "../process/Census.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Plan } from "../thread/Closing.ts"
import { isSettled } from "../thread/Machine.ts"
import type { Receipt } from "../model/Receipt.ts"
import * as TorporError from "../model/TorporError.ts"
import { checkAfterCrash, refuseIfQuarantined, regather, unstick } from "./Quarantine.ts"
import { cancel } from "./Turns.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

const RETRY_MS = 50

const blocked = (actor: Actor, findings: ReadonlyArray<Finding>) =>
  TorporError.make({ _tag: "Blocked", thread: actor.thread.name, blockers: Verdict.dated(actor, findings) })

const leftoverTrees = ({ runtime, thread }: Actor) =>
  thread.leftovers.map((lineage) => ProcessTree.inherit(runtime.table, lineage))

export const woken = (actor: Actor): TorporError.TorporError =>
  TorporError.invalid(`Thread "${actor.thread.name}" was woken meanwhile. Try again.`)

/** The only place where a job or a detached process is ever signalled. The history names each. */
const killJobs = Effect.fnUntraced(function* (actor: Actor) {
  const { link, runtime } = actor
  const visible = leftoverTrees(actor).filter((tree) => hiddenIn(tree.lineage(), runtime.table) === undefined)
  for (const tree of link ? [link.tree, ...visible] : visible) {
    const ended = yield* Effect.mapError(tree.end("jobs", "detached"), ({ message }) =>
      blocked(actor, [{ kind: "job", detail: message }]),
    )
    const text = `Ended ${ProcessTree.describe(ended)}.`
    if (ended.length > 0) yield* actor.call(Effect.sync(() => actor.journal.append({ type: "note", text })))
  }
})

/** Closes with no probe. Queued messages stay queued. The running turn is cancelled with `force`, or if it waits for an answer. */
export const closeNow: (actor: Actor, plan: Plan) => Attempt<void> = Effect.fnUntraced(function* (actor, plan) {
  actor.tell({ _tag: "Halt", why: plan.reason === "shutdown" ? "its host stopped" : "the thread was unloaded" })
  if (plan.force) yield* unstick(actor)
  if (plan.force || actor.requests.size > 0) {
    if (actor.state.turn !== null) yield* cancel(actor, actor.state.turn.id)
    yield* Effect.timeoutOption(
      actor.until(({ turn }) => turn === null),
      1000,
    )
  }
  const begin = Effect.suspend(() =>
    actor.step(
      actor.state.phase === "quarantined" && plan.force ? { _tag: "Recover", plan } : { _tag: "Unload", plan },
    ),
  )
  yield* actor.call(begin, isSettled)
  yield* actor.until(({ phase }) => phase !== "unloading")
})

/** What ending the jobs does away with, and what an agent does for a moment when it notices. */
const endsWithJobs = ({ kind }: Blocker) => kind === "job" || kind === "background-task"
const followsJobs = ({ kind }: Blocker) => ["background-task", "turn", "tool", "hook"].includes(kind)

/** Unloads by the ordinary probe, or fails with what blocks that. */
export const unloadIfSafe: (actor: Actor, reason: "manual" | "recover", withJobs?: boolean) => Attempt<void> =
  Effect.fnUntraced(function* (actor, reason, withJobs = false) {
    const { runtime, lastReceipt } = actor
    const { groupOf } = runtime
    yield* checkAfterCrash(actor)
    yield* actor.until(({ phase }) => phase !== "unloading")
    yield* refuseIfQuarantined(actor)
    const isLoaded = () => actor.state.phase !== "unloaded" && actor.lastReceipt === lastReceipt

    if (withJobs) {
      // No job is killed for an unload that would be refused anyway.
      const trial = isLoaded() ? yield* attempt(actor, groupOf, reason, () => false) : undefined
      if (trial?._tag === "Blocked" && !trial.blockers.every(endsWithJobs)) return yield* blocked(actor, trial.blockers)
      yield* killJobs(actor)
    }

    const deadline = runtime.elapsed() + runtime.config().executionConnections.idleUnload.closeTimeoutMs
    for (let tries = 0; isLoaded(); tries++) {
      if (tries > 1) yield* Effect.sleep(RETRY_MS)
      const outcome = yield* attempt(actor, groupOf, reason, () => true)
      if (outcome._tag === "Closed") return
      const blockers = outcome._tag === "Blocked" ? outcome.blockers : []
      if (runtime.elapsed() < deadline && blockers.every((_) => withJobs && followsJobs(_))) continue
      return yield* blocked(
        actor,
        blockers.length > 0 ? blockers : [{ kind: "unknown", detail: "it never fell silent" }],
      )
    }
  })

export const unload: (actor: Actor, options: Omit<Params<"unload">, "thread">) => Attempt<Receipt | null> = Effect.fn(
  "Host.unload",
)(function* (actor, options) {
  const { lastReceipt } = actor
  if (options.force) {
    if (options.killJobs) yield* killJobs(actor)
    const close = (member: Actor) => closeNow(member, { reason: "manual", force: true })
    yield* Effect.forEach(actor.runtime.groupOf(actor), close, { concurrency: "unbounded" })
  } else yield* unloadIfSafe(actor, "manual", options.killJobs)
  yield* refuseIfQuarantined(actor)
  return actor.lastReceipt === lastReceipt ? null : (actor.lastReceipt ?? null)
})

export const remove: (actor: Actor, params: Params<"remove">) => Attempt<void> = Effect.fnUntraced(
  function* (actor, params) {
    // The history of a thread that is being removed does not matter. Its processes do.
    yield* Effect.catchIf(
      unload(actor, params),
      ({ reason }) => reason._tag === "Quarantined",
      () => Effect.andThen(regather(actor, { fresh: true, force: params.force }), refuseIfQuarantined(actor)),
    )
    // Without the record, nothing would show the jobs that it left, or the messages that wait.
    const left = yield* Effect.forEach(leftoverTrees(actor), ({ census }) =>
      Effect.match(census, { onSuccess: (found) => Verdict.blocking(actor, found), onFailure: () => [] }),
    )
    const jobs = left.flat().map((job): Finding => ({ kind: "job", detail: ProcessTree.describe([job]) }))
    const erase = Effect.gen(function* () {
      const findings = [...jobs, ...Verdict.known(actor).filter(isUnfinished)]
      if (findings.length > 0 && !params.force) return yield* blocked(actor, findings)
      if (actor.state.phase !== "unloaded")
        return yield* blocked(actor, [{ kind: "turn", detail: "it was woken meanwhile" }])
      yield* actor.journal.erase()
      actor.end(TorporError.make({ _tag: "NoSuchThread", thread: actor.thread.name }))
    })
    yield* actor.call(erase)
  },
)

/** Fails with a thread that has unfinished work. */
export const refuseIfWorking: (roster: Roster) => Attempt<void> = Effect.fnUntraced(function* (roster) {
  const loaded = () => roster.all().filter(({ state }) => state.phase !== "unloaded" && state.phase !== "quarantined")
  const refuse = (actor: Actor, findings: ReadonlyArray<Finding>) =>
    findings.some(isUnfinished) ? blocked(actor, findings.filter(isUnfinished)) : Effect.void
  const probe = (actor: Actor) => Effect.flatMap(Verdict.inspect(actor), (blockers) => refuse(actor, blockers))
  yield* Effect.forEach(loaded(), probe, { concurrency: "unbounded" })
  // A message may have come during the probes.
  for (const actor of loaded()) yield* refuse(actor, Verdict.known(actor))
})
