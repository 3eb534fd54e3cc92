import * as Schema from "effect/Schema"
import { type Process, ProcessId, type Snapshot } from "./ProcessTable.ts"

/** What is stored so that any host, even after a crash, can tell which processes belong to a connection. */
export const Lineage = Schema.Struct({
  marker: Schema.String,
  bootId: Schema.String,
  /** Nothing that started before this time is ours. Times are on the process table's clock. */
  since: Schema.Number,
  /** When the first turn began. What had started by then, the agent started for itself. */
  firstTurn: Schema.NullOr(Schema.Number),
  /** The agent's process group, and the processes that are the agent itself. */
  group: Schema.NullOr(Schema.Int),
  agents: Schema.Array(ProcessId),
  /**
   * Processes seen earlier, which stay owned when they lose their parent and have no marker: those that are helpers for
   * good, and all others.
   */
  helpers: Schema.Array(ProcessId),
  others: Schema.Array(ProcessId),
})
export type Lineage = typeof Lineage.Type

export interface Census {
  readonly agents: ReadonlyArray<Process>
  readonly helpers: ReadonlyArray<Process>
  readonly jobs: ReadonlyArray<Process>
}

export const nobody: Census = { agents: [], helpers: [], jobs: [] }

export const members = (census: Census): ReadonlyArray<Process> => [...census.agents, ...census.helpers, ...census.jobs]

/**
 * The live processes of a lineage: the union of its marker, its process group, and descent.
 *
 * A group id can be reused once the group is empty. So a group with no known member counts only for the host that has
 * `attended` the agent all along, and never for one that finds the lineage in the store.
 */
export const census = (lineage: Lineage, snapshot: Snapshot, attended: boolean): Census => {
  if (lineage.bootId !== snapshot.bootId) return nobody
  const alive = (ids: ReadonlyArray<ProcessId>): Set<Process> =>
    new Set(ids.flatMap(({ pid, start }) => snapshot.byPid(pid).filter((process) => process.start === start)))
  // Another marker means another owner, such as a daemon that was started from inside the agent.
  const unclaimed = (process: Process): boolean =>
    process.start >= lineage.since && (process.marker === null || process.marker === lineage.marker)

  // A host can die between starting an agent and storing its pid. The oldest marked leader of a group is that agent.
  const marked = snapshot.byMarker(lineage.marker).filter(unclaimed)
  const unstored = !attended && lineage.agents.length === 0
  const leaders = marked.filter(({ pid, group }) => pid === group).sort((a, b) => a.start - b.start)
  const agents = alive(unstored ? leaders.slice(0, 1) : lineage.agents)
  const helpers = alive(lineage.helpers)
  const seen = [...helpers, ...alive(lineage.others), ...marked]
  const owned = new Set([...agents, ...seen.filter(unclaimed)])

  const { group } = lineage
  if (group !== null && lineage.agents.some(({ pid }) => pid === group)) {
    const witnessed = [...owned].some((process) => process.group === group)
    const usurped = snapshot.byPid(group).some((leader) => !agents.has(leader))
    if (!usurped && (witnessed || attended)) {
      for (const process of snapshot.byGroup(group)) if (unclaimed(process)) owned.add(process)
    }
  }
  for (const parent of owned) {
    for (const child of snapshot.byParent(parent.pid)) {
      if (unclaimed(child) && child.start >= parent.start) owned.add(child)
    }
  }

  const others = [...owned].filter((process) => !agents.has(process))
  const isHelper = (process: Process): boolean =>
    process.group === group || helpers.has(process) || lineage.firstTurn === null || process.start <= lineage.firstTurn
  return { agents: [...agents], helpers: others.filter(isHelper), jobs: others.filter((process) => !isHelper(process)) }
}
