import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Lineage from "./Lineage.ts"
import { MARKER, type Process, ProcessError, type ProcessId, type ProcessTable } from "./ProcessTable.ts"

/** The processes of one connection. Nothing outside its census is ever signalled. */
export interface ProcessTree {
  /** Add this to the environment of every process that the connection starts. */
  readonly env: Readonly<Record<string, string>>
  readonly lineage: () => Lineage.Lineage
  /** Declares a process to be the agent itself: it is waited for, and only `--force` ends it. */
  readonly ownAgent: (pid: number, leadsGroup?: boolean) => Effect.Effect<void>
  /** Declares processes from a census to be helpers, where an adapter knows better than the default rule. */
  readonly ownHelpers: (processes: ReadonlyArray<ProcessId>) => void
  /** From the first call on, what starts outside the agent's group is a job. */
  readonly beginWork: Effect.Effect<void>
  readonly census: Effect.Effect<Lineage.Census, ProcessError>
  /** Waits, without limit, until the agent's own processes are gone. */
  readonly awaitAgents: Effect.Effect<void, ProcessError>
  /** Ends one kind of process with TERM and then KILL, and returns those that were signalled. */
  readonly end: (role: keyof Lineage.Census) => Effect.Effect<ReadonlyArray<Process>, ProcessError>
}

const GRACE_MS = 1000

const identity = ({ pid, start }: ProcessId): ProcessId => ({ pid, start })

export const describe = (processes: ReadonlyArray<Pick<Process, "pid" | "name">>): string =>
  processes.map(({ pid, name }) => `${name} (pid ${pid})`).join(", ")

const build = (table: ProcessTable["Service"], initial: Lineage.Lineage, attended: boolean): ProcessTree => {
  let lineage = initial

  const census = Effect.map(table.snapshot(initial.since), (snapshot) => {
    const found = Lineage.census(lineage, snapshot, attended)
    attended &&= lineage.group === null || snapshot.byGroup(lineage.group).length > 0
    const agents = lineage.agents.length > 0 ? lineage.agents : found.agents.map(identity)
    // A job is in the agent's group too, from its fork until it leaves. So that group makes no helper for good.
    const helpers = found.helpers.filter(({ group }) => group !== lineage.group)
    const others = [...found.helpers.filter(({ group }) => group === lineage.group), ...found.jobs]
    const seen = { ...lineage, agents, helpers: helpers.map(identity), others: others.map(identity) }
    if (!Equal.equals(seen, lineage)) lineage = seen
    return found
  })

  const awaitExit = Effect.fnUntraced(function* (processes: ReadonlyArray<ProcessId>) {
    if (lineage.bootId !== table.bootId) return
    let pause = 2
    for (const { pid, start } of processes) {
      while ((yield* table.find(pid))?.start === start) yield* Effect.sleep((pause = Math.min(pause * 1.5, 200)))
    }
  })

  return {
    env: { [MARKER]: initial.marker },
    lineage: () => lineage,
    census,
    ownAgent: (pid, leadsGroup = false) =>
      table.find(pid).pipe(
        Effect.map((found) => {
          // A launcher may be gone already. Its group is still ours, and no process has that start time.
          const process = found ?? (leadsGroup ? { pid, group: pid, start: -1 } : undefined)
          if (process === undefined || (found && found.start < lineage.since)) return
          if (lineage.agents.some((agent) => agent.pid === pid && agent.start === process.start)) return
          const agents = [...lineage.agents, identity(process)]
          lineage = { ...lineage, agents, group: lineage.group ?? process.group }
        }),
        // Where processes cannot be read, the census fails too, and the verdict is `unknown`.
        Effect.ignore,
      ),
    ownHelpers: (processes) => {
      lineage = { ...lineage, helpers: [...lineage.helpers, ...processes.map(identity)] }
    },
    beginWork: Effect.map(table.now, (now) => {
      if (lineage.firstTurn === null) lineage = { ...lineage, firstTurn: now }
    }),
    awaitAgents: Effect.suspend(() => awaitExit(lineage.agents)),
    end: Effect.fnUntraced(function* (role) {
      const ended = new Map<number, Process>()
      // The third round catches what the second one's targets forked as they died.
      for (const signal of ["SIGTERM", "SIGKILL", "SIGKILL", undefined] as const) {
        const survivors = (yield* census)[role]
        if (survivors.length === 0) break
        if (signal === undefined) return yield* new ProcessError({ message: `${describe(survivors)} survived SIGKILL` })
        for (const process of survivors) {
          yield* table.signal(process, signal)
          ended.set(process.pid, process)
        }
        yield* Effect.timeoutOption(awaitExit(survivors), GRACE_MS)
      }
      return [...ended.values()]
    }),
  }
}

/** A new tree, with a marker of its own and no process yet. */
export const make = (table: ProcessTable["Service"]): Effect.Effect<ProcessTree> =>
  Effect.map(table.now, (since) => {
    const empty = { firstTurn: null, group: null, agents: [], helpers: [], others: [] }
    return build(table, { marker: randomUUID(), bootId: table.bootId, since, ...empty }, true)
  })

/** The tree of a stored lineage, such as the one that a dead host left. */
export const inherit = (table: ProcessTable["Service"], lineage: Lineage.Lineage): ProcessTree =>
  build(table, lineage, false)
