/** The commands that end connections: unload, remove and stop. */
import * as Effect from "effect/Effect"
import { attempt, type GroupOf } from "../idle/Attempt.ts"
import { type Blocker, type Finding, isUnfinished } from "../idle/Blocker.ts"
import type { Roster } from "../idle/Nominee.ts"
import * as Verdict from "../idle/Verdict.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Plan } from "../thread/Closing.ts"
import { isSettled } from "../thread/Machine.ts"
import type { Receipt } from "../thread/Receipt.ts"
import * as TorporError from "../TorporError.ts"
import { checkAfterCrash, refuseIfQuarantined, regather, unstick } from "./Recovery.ts"
import { cancel } from "./Turns.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

const RETRY_MS = 50

const blocked = (actor: Actor, findings: ReadonlyArray<Finding>) =>
  TorporError.make({ _tag: "Blocked", thread: actor.thread.name, blockers: Verdict.dated(actor, findings) })

const leftoverTrees = ({ runtime, thread }: Actor) =>
  thread.leftovers.map((lineage) => ProcessTree.inherit(runtime.table, lineage))

/** The only place where a job is ever signalled. */
const killJobs = (actor: Actor): Attempt<void> =>
  Effect.forEach([...(actor.link ? [actor.link.tree] : []), ...leftoverTrees(actor)], (tree) => tree.end("jobs"), {
    discard: true,
  }).pipe(Effect.mapError(({ message }) => blocked(actor, [{ kind: "job", detail: message }])))

/** Closes with no probe. Queued messages stay queued. With `force`, the running turn is cancelled first. */
export const closeNow: (actor: Actor, plan: Plan) => Attempt<void> = Effect.fnUntraced(function* (actor, plan) {
  actor.tell({ _tag: "Halt", why: plan.reason === "shutdown" ? "its host stopped" : "the thread was unloaded" })
  if (plan.force) {
    yield* unstick(actor)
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

const unloadIfSafe = Effect.fnUntraced(function* (actor: Actor, groupOf: GroupOf, withJobs: boolean) {
  const { runtime, lastReceipt } = actor
  yield* checkAfterCrash(actor)
  yield* actor.until(({ phase }) => phase !== "unloading")
  yield* refuseIfQuarantined(actor)
  const isLoaded = () => actor.state.phase !== "unloaded" && actor.lastReceipt === lastReceipt

  if (withJobs) {
    // No job is killed for an unload that would be refused anyway.
    const trial = isLoaded() ? yield* attempt(actor, groupOf, "manual", () => false) : undefined
    if (trial?._tag === "Blocked" && !trial.blockers.every(endsWithJobs)) return yield* blocked(actor, trial.blockers)
    yield* killJobs(actor)
  }

  const deadline = runtime.elapsed() + runtime.config().executionConnections.idleUnload.closeTimeoutMs
  for (let tries = 0; isLoaded(); tries++) {
    if (tries > 1) yield* Effect.sleep(RETRY_MS)
    const outcome = yield* attempt(actor, groupOf, "manual", () => true)
    if (outcome._tag === "Closed") return
    const blockers = outcome._tag === "Blocked" ? outcome.blockers : []
    if (runtime.elapsed() < deadline && blockers.every((_) => withJobs && followsJobs(_))) continue
    return yield* blocked(actor, blockers.length > 0 ? blockers : [{ kind: "unknown", detail: "it never fell silent" }])
  }
})

export const unload: (
  actor: Actor,
  groupOf: GroupOf,
  options: Omit<Params<"unload">, "thread">,
) => Attempt<Receipt | null> = Effect.fn("Host.unload")(function* (actor, groupOf, options) {
  const { lastReceipt } = actor
  if (options.force) {
    if (options.killJobs) yield* killJobs(actor)
    const close = (member: Actor) => closeNow(member, { reason: "manual", force: true })
    yield* Effect.forEach(groupOf(actor), close, { concurrency: "unbounded" })
  } else yield* unloadIfSafe(actor, groupOf, options.killJobs ?? false)
  yield* refuseIfQuarantined(actor)
  return actor.lastReceipt === lastReceipt ? null : (actor.lastReceipt ?? null)
})

export const remove: (actor: Actor, groupOf: GroupOf, params: Params<"remove">) => Attempt<void> = Effect.fnUntraced(
  function* (actor, groupOf, params) {
    // The history of a thread that is being removed does not matter. Its processes do.
    yield* Effect.catchIf(
      unload(actor, groupOf, params),
      ({ reason }) => reason._tag === "Quarantined",
      () => Effect.andThen(regather(actor, { fresh: true, force: params.force }), refuseIfQuarantined(actor)),
    )
    // Without the record, nothing would show the jobs that it left, or the messages that wait.
    const left = yield* Effect.forEach(leftoverTrees(actor), ({ census }) =>
      Effect.match(census, { onSuccess: ({ jobs }) => jobs, onFailure: () => [] }),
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
