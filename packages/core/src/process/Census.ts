/** Which live processes belong to a connection. */
import type { Lineage, ProcessId } from "../model/Lineage.ts"
import * as Kinds from "./Kinds.ts"
import { limitMarkOf, type Process, type Snapshot } from "./ProcessTable.ts"

export interface Census {
  readonly agents: ReadonlyArray<Process>
  /** The servers that the agent runs for itself, with their launchers and workers. They end with it. */
  readonly helpers: ReadonlyArray<Process>
  /** Whatever else the agent's exit could harm. */
  readonly jobs: ReadonlyArray<Process>
  /** What outlives the agent, such as a daemon. */
  readonly detached: ReadonlyArray<Process>
}

export const nobody: Census = { agents: [], helpers: [], jobs: [], detached: [] }

export const members = ({ agents, helpers, jobs, detached }: Census): ReadonlyArray<Process> => [
  ...agents,
  ...helpers,
  ...jobs,
  ...detached,
]

export interface Circumstances {
  /** Whether this host has watched the agent from its start. */
  readonly isAttended?: boolean
  /** Whether the agent has been asked to leave, so that its helpers may have lost their parents. */
  readonly isClosing?: boolean
}

/** The strays that started during one of its turns, and what they run. Each may be somebody else's, which its name says. */
const presumed = ({ turns = [] }: Lineage, snapshot: Snapshot, owned: ReadonlySet<Process>): ReadonlyArray<Process> => {
  const found = new Set(
    snapshot.strays.filter(({ start }) => turns.some(({ from, to }) => from < start && start <= to)),
  )
  for (const { pid } of found) for (const child of snapshot.byParent(pid)) if (child.marker === null) found.add(child)
  return [...found].filter((_) => !owned.has(_)).map((_) => ({ ..._, name: `${_.name}?`, isPresumed: true }))
}

/**
 * The live processes of a lineage: the union of its two marks, its process group, and descent.
 *
 * A group id can be reused once the group is empty. So a group with no known member counts only for a host that has
 * attended the agent all along, and never for one that finds the lineage in the store.
 */
export const take = (lineage: Lineage, snapshot: Snapshot, circumstances: Circumstances = {}): Census => {
  const { isAttended = false, isClosing = false } = circumstances
  if (lineage.bootId !== snapshot.bootId) return nobody
  const alive = (ids: ReadonlyArray<ProcessId>): Set<Process> =>
    new Set(ids.flatMap(({ pid, start }) => snapshot.byPid(pid).filter((process) => process.start === start)))
  // Another marker means another owner, such as a daemon that was started from inside the agent.
  const unclaimed = (process: Process): boolean =>
    process.start >= lineage.since && (process.marker === null || process.marker === lineage.marker)

  // A host can die between starting an agent and storing its pid. The oldest marked leader of a group is that agent.
  // One that a wrapper has started leads no group.
  const marked = snapshot.byMarker(lineage.marker).filter(unclaimed)
  const unstored = !isAttended && lineage.agents.length === 0 && lineage.sharedAgent === undefined
  const candidates = marked
    .filter(({ pid, group }) => pid === group || lineage.wrapper !== undefined)
    .sort((a, b) => a.start - b.start)
  const agents = alive(unstored ? candidates.slice(0, 1) : lineage.agents)
  const helpers = alive(lineage.helpers)
  const held = snapshot.inJobObject?.(lineage) ?? snapshot.byLimitMark(limitMarkOf(lineage.marker))
  const seen = [...helpers, ...alive(lineage.others), ...marked, ...held]
  const owned = new Set([...agents, ...seen.filter(unclaimed)])

  const { group } = lineage
  if (group !== null && lineage.agents.some(({ pid }) => pid === group)) {
    const witnessed = [...owned].some((process) => process.group === group)
    const usurped = snapshot.byPid(group).some((leader) => !agents.has(leader))
    if (!usurped && (witnessed || isAttended)) {
      for (const process of snapshot.byGroup(group)) if (unclaimed(process)) owned.add(process)
    }
  }
  for (const parent of owned) {
    for (const child of snapshot.byParent(parent.pid)) {
      if (unclaimed(child) && child.start >= parent.start) owned.add(child)
    }
  }

  // A shared agent's other children are not ours. Only where no host can ask it to close the session must it go itself.
  const parents = new Set([...agents, ...alive(lineage.sharedAgent ? [lineage.sharedAgent] : [])])
  const keptHelpers = isClosing || parents.size === 0 ? helpers : undefined
  const sorted = Kinds.sort(lineage, snapshot, {
    owned,
    agents: parents,
    servers: alive(lineage.servers ?? []),
    keptHelpers,
  })
  const census = { ...sorted, detached: [...sorted.detached, ...presumed(lineage, snapshot, owned)] }
  return isAttended ? { ...census, agents: [...agents] } : census
}
