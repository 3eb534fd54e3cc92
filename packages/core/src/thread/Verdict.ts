/** Finds what keeps a connection loaded. Nothing here wakes a thread, disturbs it or moves a deadline. */
import * as Effect from "effect/Effect"
import type { Blocker, Finding, Kind } from "../model/Blocker.ts"
import type { Census } from "../process/Census.ts"
import * as PileUp from "../process/PileUp.ts"
import type { Process } from "../process/ProcessTable.ts"
import { describe } from "../process/ProcessTree.ts"
import type { Actor } from "./Actor.ts"
import { within } from "./Calls.ts"
import type { Link } from "./Link.ts"
import { isLoaded, shown } from "./State.ts"

const PROBE_TIMEOUT_S = 5

/** The blockers that the host knows of without asking. The policy hears of every change to these. */
export const known = (actor: Actor): ReadonlyArray<Finding> => {
  const { phase, turn, queue, wanted, thread, stateSince, holds, requests, unsaved } = actor.snapshot()
  const findings: Array<Finding> = [...holds]
  const add = (kind: Kind, detail: string, since?: number) => findings.push({ kind, detail, since })
  const switching = actor.services.environment.switchingSince()

  if (shown(phase) === "loading") add("startup", "the agent is starting", stateSince)
  if (phase._tag === "Switching") add("settings-switch", "settings are being changed")
  if (turn) add("turn", `${turn._tag === "AgentsOwn" ? "the agent's own" : "a"} turn is running`, stateSince)
  // A queue that a failed write halted waits in the store, and needs no connection for that.
  const isHalted = phase._tag === "Loaded" && !wanted
  if (queue.length > 0 && !isHalted) add("queued", `${queue.length} message(s) wait to be sent`)
  for (const { request, since } of requests.values()) add(request.kind, request.title, since)
  if (unsaved) add("unsaved", unsaved.message)
  if (switching !== undefined) add("environment-switch", "the host's account or environment is changing", switching)
  if (thread.pinned) add("pinned", "the thread is pinned")
  if (thread.quarantine) add("quarantine", thread.quarantine.detail, thread.quarantine.since)
  return findings
}

/** Why the agent refused the last unload, if it did. */
export const objection = (actor: Actor): ReadonlyArray<Finding> => {
  const detail = actor.snapshot().objection
  return detail === undefined ? [] : [{ kind: "close-refused", detail }]
}

export const isAllowlisted = ({ services, snapshot }: Actor): boolean => {
  const { thread, link } = snapshot()
  return services.settings().adapterAllowlist?.includes(thread.agent) ?? link?.adapter.proven ?? true
}

/** The processes that keep a thread loaded. */
export const blocking = ({ services }: Actor, { jobs, detached }: Census): ReadonlyArray<Process> =>
  services.settings().jobs === "block" ? [...jobs, ...detached] : jobs

const unknown = (detail: string): Effect.Effect<ReadonlyArray<Finding>> => Effect.succeed([{ kind: "unknown", detail }])

const askAgent = ({ connection }: Link) =>
  connection.probe === undefined
    ? unknown("the agent gives no idle signal")
    : within(PROBE_TIMEOUT_S, connection.probe).pipe(
        Effect.catch(({ message }) => unknown(`the probe failed: ${message}`)),
        Effect.catchDefect((defect) => unknown(`the probe failed: ${String(defect)}`)),
      )

const findJobs = Effect.fnUntraced(
  function* (actor: Actor, { tree }: Link) {
    const { owner, clock } = actor.services
    const { table } = owner
    const census = yield* tree.census
    const jobs = blocking(actor, census)
    if (jobs.length === 0 && tree.doubt !== undefined) return yield* unknown(tree.doubt)
    if (jobs.length === 0) return yield* PileUp.find(table, census.detached, actor.snapshot().thread.leftovers)
    const offset = clock.now() - (yield* table.now)
    return jobs.map((job): Finding => ({ kind: "job", detail: describe([job]), since: job.start + offset }))
  },
  Effect.catch(({ message }) => unknown(`its processes cannot be told from others: ${message}`)),
)

/** What else needs a process that the thread shares, such as a client's request. */
const otherMembers = ({ process }: Link) => process.state().members.flatMap((_) => ("finding" in _ ? [_.finding] : []))

const verdicts = new WeakMap<Actor, ReadonlyArray<Blocker>>()

/** The blockers that the last call of `inspect` found. */
export const latest = (actor: Actor): ReadonlyArray<Blocker> => verdicts.get(actor) ?? []

/** Gives each finding the time at which it was first seen. */
export const dated = (actor: Actor, findings: ReadonlyArray<Finding>): ReadonlyArray<Blocker> => {
  const key = ({ kind, detail }: Finding) => `${kind} ${detail}`
  const seen = new Map(latest(actor).map((blocker) => [key(blocker), blocker.since]))
  return findings.map((_) => ({ ..._, since: _.since ?? seen.get(key(_)) ?? actor.services.clock.now() }))
}

/** A fresh verdict: the host's own blockers, the agent's answer to the probe, and the process table. */
export const inspect: (actor: Actor) => Effect.Effect<ReadonlyArray<Blocker>> = Effect.fnUntraced(function* (actor) {
  const { link, thread } = actor.snapshot()
  const mayProbe = () => actor.snapshot().link === link && isLoaded(actor.snapshot().phase)
  const found: Array<Finding> = []
  if (link !== undefined && mayProbe()) {
    const probed = yield* Effect.all([askAgent(link), findJobs(actor, link)], { concurrency: 2 })
    if (mayProbe()) found.push(...probed.flat(), ...otherMembers(link))
    if (link.tree.lineage() !== actor.snapshot().thread.lineage) actor.nudge()
  }
  found.push(...objection(actor))
  if (link !== undefined && !isAllowlisted(actor)) {
    found.push({ kind: "not-allowlisted", detail: `${thread.agent} is not on the allowlist` })
  }
  verdicts.set(actor, dated(actor, [...known(actor), ...found]))
  return latest(actor)
})
