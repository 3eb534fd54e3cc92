/** Finds what keeps a connection loaded. Nothing here wakes a thread or disturbs it. */
import * as Effect from "effect/Effect"
import type { Census } from "../process/Census.ts"
import type { Process } from "../process/ProcessTable.ts"
import { describe } from "../process/ProcessTree.ts"
import type { Actor, Link } from "./Actor.ts"
import { within } from "./Load.ts"
import { type Blocker, type Finding, isWork, type Kind } from "../model/Blocker.ts"
import * as PileUp from "../idle/PileUp.ts"

const PROBE_TIMEOUT_S = 5

/** The blockers that the host knows of without asking. The policy hears of every change to these. */
export const known = (actor: Actor): ReadonlyArray<Finding> => {
  const { state, thread, runtime } = actor
  const findings: Array<Finding> = [...actor.holds]
  const add = (kind: Kind, detail: string, since?: number) => findings.push({ kind, detail, since })
  const switching = runtime.environment.switchingSince()

  if (state.phase === "loading") add("startup", "the agent is starting", actor.stateSince)
  if (state.phase === "switching") add("settings-switch", "settings are being changed")
  if (state.turn) add("turn", `${state.turn.byAgent ? "the agent's own" : "a"} turn is running`, actor.stateSince)
  // A queue that a failed write halted waits in the store, and needs no connection for that.
  const isHalted = state.phase === "loaded" && !state.wanted
  if (state.queue.length > 0 && !isHalted) add("queued", `${state.queue.length} message(s) wait to be sent`)
  for (const { request, since } of actor.requests.values()) add(request.kind, request.title, since)
  if (actor.journal.failure) add("unsaved", actor.journal.failure.message)
  if (switching !== undefined) add("environment-switch", "the host's account or environment is changing", switching)
  if (thread.pinned) add("pinned", "the thread is pinned")
  if (thread.quarantine) add("quarantine", thread.quarantine.detail, thread.quarantine.since)
  return findings
}

export const isAllowlisted = ({ link, runtime, thread }: Actor): boolean =>
  runtime.config().executionConnections.idleUnload.adapterAllowlist?.includes(thread.agent) ??
  link?.adapter.proven ??
  true

const unknown = (detail: string): Effect.Effect<ReadonlyArray<Finding>> => Effect.succeed([{ kind: "unknown", detail }])

const askAgent = ({ connection }: Link) =>
  connection.probe === undefined
    ? unknown("the agent gives no idle signal")
    : within(PROBE_TIMEOUT_S)(connection.probe).pipe(
        Effect.catch(({ message }) => unknown(`the probe failed: ${message}`)),
        Effect.catchDefect((defect) => unknown(`the probe failed: ${String(defect)}`)),
      )

/** The processes that keep a thread loaded. */
export const blocking = ({ runtime }: Actor, { jobs, detached }: Census): ReadonlyArray<Process> =>
  runtime.config().executionConnections.idleUnload.jobs === "block" ? [...jobs, ...detached] : jobs

const findJobs = Effect.fnUntraced(
  function* (actor: Actor, { tree }: Link) {
    const { table, now } = actor.runtime
    const census = yield* tree.census
    if (table.limitation !== undefined) return yield* unknown(table.limitation)
    const jobs = blocking(actor, census)
    if (jobs.length === 0) return yield* PileUp.find(table, census.detached, actor.thread.leftovers)
    const offset = now() - (yield* table.now)
    return jobs.map((job): Finding => ({ kind: "job", detail: describe([job]), since: job.start + offset }))
  },
  Effect.catch(({ message }) => unknown(`its processes cannot be told from others: ${message}`)),
)

/** Gives each finding the time at which it was first seen. */
export const dated = (actor: Actor, findings: ReadonlyArray<Finding>): ReadonlyArray<Blocker> => {
  const key = ({ kind, detail }: Finding) => `${kind} ${detail}`
  const seen = new Map(actor.watch.blockers.map((blocker) => [key(blocker), blocker.since]))
  return findings.map((finding) => ({
    ...finding,
    since: finding.since ?? seen.get(key(finding)) ?? actor.runtime.now(),
  }))
}

/** A fresh verdict: the host's own blockers, the agent's answer to the probe, and the process table. It moves no deadline. */
export const inspect: (actor: Actor) => Effect.Effect<ReadonlyArray<Blocker>> = Effect.fnUntraced(function* (actor) {
  const { link, watch } = actor
  const isLoaded = () => actor.link === link && actor.state.phase === "loaded"
  let probed: ReadonlyArray<Finding> = []
  if (link !== undefined && isLoaded()) {
    const found = (yield* Effect.all([askAgent(link), findJobs(actor, link)], { concurrency: 2 })).flat()
    if (isLoaded()) probed = found
    if (link.tree.lineage() !== actor.thread.lineage) actor.nudge()
  }
  const standing: Array<Finding> = []
  if (watch.objection !== undefined) standing.push({ kind: "close-refused", detail: watch.objection })
  if (link !== undefined && !isAllowlisted(actor)) {
    standing.push({ kind: "not-allowlisted", detail: `${actor.thread.agent} is not on the allowlist` })
  }
  return (watch.blockers = dated(actor, [...known(actor), ...probed, ...standing]))
})

/** The verdict for an unload. A job ends without a word from the agent, so here its end counts as activity. */
export const judge: (actor: Actor) => Effect.Effect<ReadonlyArray<Blocker>> = Effect.fnUntraced(function* (actor) {
  const { watch } = actor
  const { activeAt } = watch
  const blockers = yield* inspect(actor)
  // A probe that fails says nothing about the end of a job.
  if (
    activeAt !== watch.activeAt ||
    actor.state.phase !== "loaded" ||
    blockers.some(({ kind }) => kind === "unknown")
  ) {
    return blockers
  }
  const isWorking = blockers.some(isWork)
  if (watch.sawWork && !isWorking) {
    watch.touch(actor.runtime.elapsed())
    actor.nudge()
  }
  watch.sawWork = isWorking
  return blockers
})

/** A member's blockers, as they concern another thread of its group. */
export const seenFrom = (actor: Actor, member: Actor, blockers: ReadonlyArray<Blocker>): ReadonlyArray<Blocker> => {
  if (member === actor) return blockers
  const thread = member.thread.name
  return blockers.map((_) => ({ ..._, thread, detail: `in ${thread}, which shares its agent: ${_.detail}` }))
}
