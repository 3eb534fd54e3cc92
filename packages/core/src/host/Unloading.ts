/** The commands that end connections: unload, remove and stop. */
import * as Effect from "effect/Effect"
import { type Blocker, type Finding, isUnfinished, type Kind } from "../model/Blocker.ts"
import type { Receipt } from "../model/Receipt.ts"
import { type Attempt, make } from "../model/TorporError.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Params } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { attempt, groupOf, hasClosedSince, retryWhileTransient } from "../thread/UnloadAttempt.ts"
import type { Plan } from "../thread/Closing.ts"
import { isUnloading, turnOf } from "../thread/State.ts"
import * as Verdict from "../thread/Verdict.ts"
import { checkAfterCrash, refuseIfQuarantined, retryReceipt, unstick } from "./Quarantine.ts"

const refuseIfAny = (actor: Actor, findings: ReadonlyArray<Finding>): Attempt<void> =>
  findings.length === 0
    ? Effect.void
    : make({ _tag: "Blocked", thread: actor.snapshot().thread.name, blockers: Verdict.dated(actor, findings) })

const leftoverTrees = ({ services, snapshot }: Actor) =>
  snapshot().thread.leftovers.map((lineage) => ProcessTree.inherit(services.owner.table, lineage))

/** The only place where a job or a detached process is ever signalled. The history names each. */
const killJobs = Effect.fnUntraced(function* (actor: Actor) {
  const { link } = actor.snapshot()
  const visible = leftoverTrees(actor).filter((tree) => tree.hiddenIn === undefined)
  for (const tree of link ? [link.tree, ...visible] : visible) {
    yield* Effect.matchEffect(tree.end("jobs", "detached"), {
      onFailure: ({ message }) => refuseIfAny(actor, [{ kind: "job", detail: message }]),
      onSuccess: (ended) =>
        ended.length === 0 ? Effect.void : actor.ask({ _tag: "Note", text: `Ended ${ProcessTree.describe(ended)}.` }),
    })
  }
})

/** Closes with no probe. Queued messages stay queued. The running turn is cancelled with `force`, or if it waits for an answer. */
export const closeNow: (actor: Actor, plan: Plan) => Attempt<void> = Effect.fnUntraced(function* (actor, plan) {
  actor.tell({ _tag: "Halt", why: plan.reason === "shutdown" ? "its host stopped" : "the thread was unloaded" })
  if (plan.force) yield* unstick(actor)
  const { turn, requests } = actor.snapshot()
  if (turn !== null && (plan.force || requests.size > 0)) {
    yield* actor.ask({ _tag: "Cancel", messageId: turn.id })
    const hasEnded = actor.until((phase) => turnOf(phase) === null)
    yield* Effect.timeoutOption(hasEnded, 1000)
  }
  yield* actor.ask({ _tag: "Close", plan })
  yield* actor.until((phase) => !isUnloading(phase))
})

const endsWithJobs = ({ kind }: Blocker) => kind === "job" || kind === "background-task"
/** What an agent is busy with for a moment, when it notices that its jobs have ended. */
const afterJobs: ReadonlyArray<Kind> = ["background-task", "turn", "tool", "hook"]

/** Unloads by the ordinary probe, or fails with what blocks that. */
export const unloadIfSafe: (actor: Actor, reason: "manual" | "recover", withJobs?: boolean) => Attempt<void> =
  Effect.fnUntraced(function* (actor, reason, withJobs = false) {
    const { lastReceipt } = actor.snapshot()
    yield* checkAfterCrash(actor)
    yield* actor.until((phase) => !isUnloading(phase))
    yield* refuseIfQuarantined(actor)
    const isLoaded = () => !hasClosedSince(actor, lastReceipt)

    if (withJobs) {
      // No job is killed for an unload that would be refused anyway.
      const trial = isLoaded() ? yield* attempt(actor, reason, () => false) : undefined
      if (trial?._tag === "Blocked" && !trial.blockers.every(endsWithJobs))
        return yield* refuseIfAny(actor, trial.blockers)
      yield* killJobs(actor)
    }
    const patience = { patienceMs: actor.services.settings().closeTimeoutMs, transientKinds: withJobs ? afterJobs : [] }
    if (isLoaded()) yield* refuseIfAny(actor, yield* retryWhileTransient(actor, reason, patience))
  })

export const unload: (actor: Actor, options: Omit<Params<"unload">, "thread">) => Attempt<Receipt | null> = Effect.fn(
  "Host.unload",
)(function* (actor, options) {
  const before = actor.snapshot().lastReceipt
  if (options.force) {
    if (options.killJobs) yield* killJobs(actor)
    const close = (member: Actor) => closeNow(member, { reason: "manual", force: true })
    yield* Effect.forEach(groupOf(actor), close, { concurrency: "unbounded" })
  } else yield* unloadIfSafe(actor, "manual", options.killJobs)
  yield* refuseIfQuarantined(actor)
  const { lastReceipt } = actor.snapshot()
  return lastReceipt === before ? null : (lastReceipt ?? null)
})

export const remove: (actor: Actor, params: Params<"remove">) => Attempt<void> = Effect.fnUntraced(
  function* (actor, params) {
    const { force = false } = params
    // The history of a thread that is being removed does not matter. Its processes do.
    yield* Effect.catchReason(unload(actor, params), "TorporError", "Quarantined", () =>
      Effect.andThen(retryReceipt(actor, { fresh: true, force }), refuseIfQuarantined(actor)),
    )
    // Without the record, nothing would show the jobs that it left, or the messages that wait.
    const left = yield* Effect.forEach(leftoverTrees(actor), ({ census }) =>
      Effect.match(census, { onSuccess: (found) => Verdict.blocking(actor, found), onFailure: () => [] }),
    )
    const jobs = left.flat().map((job): Finding => ({ kind: "job", detail: ProcessTree.describe([job]) }))
    if (!force) yield* refuseIfAny(actor, [...jobs, ...Verdict.known(actor).filter(isUnfinished)])
    yield* actor.ask({ _tag: "Remove" })
  },
)

/** Fails with a thread that has unfinished work. */
export const refuseIfWorking: (actors: ReadonlyMap<string, Actor>) => Attempt<void> = Effect.fnUntraced(
  function* (actors) {
    const loaded = () =>
      [...actors.values()].filter((actor) => !["Unloaded", "Quarantined"].includes(actor.snapshot().phase._tag))
    const probe = (actor: Actor) =>
      Effect.flatMap(Verdict.inspect(actor), (_) => refuseIfAny(actor, _.filter(isUnfinished)))
    yield* Effect.forEach(loaded(), probe, { concurrency: "unbounded" })
    // A message may have come during the probes.
    for (const actor of loaded()) yield* refuseIfAny(actor, Verdict.known(actor).filter(isUnfinished))
  },
)
