import { randomUUID } from "node:crypto"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Lineage } from "../model/Lineage.ts"
import * as Census from "./Census.ts"
import { limitMarkOf, MARKER, type Process, ProcessError, type ProcessId, type ProcessTable } from "./ProcessTable.ts"

/** The processes of one connection. Nothing outside its census is ever signalled. */
export interface ProcessTree {
  /** Add this to the environment of every process that the connection starts. */
  readonly env: Readonly<Record<string, string>>
  readonly lineage: () => Lineage
  /** Declares a process to be the agent itself: it is waited for, and only `--force` ends it. */
  readonly ownAgent: (pid: number, leadsGroup?: boolean) => Effect.Effect<void>
  /** Declares processes from a census to be servers, where an adapter knows better than the default rule. */
  readonly ownHelpers: (processes: ReadonlyArray<ProcessId>) => void
  /** Declares that the agent's shell commands leave its process group, so that a late server in that group is a helper. */
  readonly trustGroup: () => void
  /** Records the agent's helpers once it has started. After a crash, nothing else tells them from what must be left. */
  readonly settle: Effect.Effect<void, ProcessError>
  /** A turn begins, or other work of the user's. What the agent and its servers start from now on is a job. */
  readonly beginWork: Effect.Effect<void>
  /** A turn that `beginWork` announced is over. If no server was used in it, what the servers started is their own. */
  readonly endWork: Effect.Effect<void>
  /** A server has been used, in the running turn or by the background work of the last one. */
  readonly markUse: () => void
  /** Takes the last census in which parents tell who is who. Those that are helpers in it stay so. */
  readonly beginClose: Effect.Effect<void>
  /** Fails where the processes cannot be seen. */
  readonly census: Effect.Effect<Census.Census, ProcessError>
  /** Waits, without limit, until the agent's own processes are gone. */
  readonly awaitAgents: Effect.Effect<void, ProcessError>
  /** Ends these kinds of process with TERM and then KILL, and returns those that were signalled. */
  readonly end: (...kinds: ReadonlyArray<keyof Census.Census>) => Effect.Effect<ReadonlyArray<Process>, ProcessError>
}

const GRACE_MS = 1000
const CLOCK_STEP_MS = 11
const MAX_USES = 8

const identity = ({ pid, start }: ProcessId): ProcessId => ({ pid, start })

export const describe = (processes: ReadonlyArray<Pick<Process, "pid" | "name">>): string =>
  processes.map(({ pid, name }) => `${name} (pid ${pid})`).join(", ")

const build = (table: ProcessTable["Service"], initial: Lineage, isAttended: boolean): ProcessTree => {
  let lineage = initial
  let isClosing = false
  /** The turns that are running, which are several in a shared agent, and whether any of them has used a server. */
  let turns = 0
  let isUsed = false
  let workBegan = initial.since

  const update = (change: Partial<Lineage>) => {
    const next = { ...lineage, ...change }
    if (!Equal.equals(next, lineage)) lineage = next
  }

  const hiddenIn = Census.hiddenIn(initial, table)
  const look =
    hiddenIn === undefined
      ? table.snapshot(initial.since)
      : Effect.fail(new ProcessError({ message: `its processes are in ${hiddenIn}, and cannot be seen from here` }))

  const census = Effect.map(look, (snapshot) => {
    const found = Census.take(lineage, snapshot, { isAttended, isClosing })
    isAttended &&= lineage.group === null || snapshot.byGroup(lineage.group).length > 0
    update({
      agents: lineage.agents.length > 0 ? lineage.agents : found.agents.map(identity),
      helpers: found.helpers.map(identity),
      others: [...found.jobs, ...found.detached].map(identity),
    })
    return found
  })

  /** Past the most that are kept, the last span is opened again. A longer span only makes more processes jobs. */
  const openUse = () => {
    const { uses = [] } = lineage
    const last = uses.at(-1)
    if (last?.to === null) return
    const isFull = last !== undefined && uses.length >= MAX_USES
    isUsed ||= isFull
    update({ uses: isFull ? [...uses.slice(0, -1), { ...last, to: null }] : [...uses, { from: workBegan, to: null }] })
  }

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
    ownAgent: Effect.fnUntraced(
      function* (pid: number, leadsGroup = false) {
        const found = yield* table.find(pid)
        // A launcher may be gone already. Its group is still ours, and no process has that start time.
        const process = found ?? (leadsGroup ? { pid, group: pid, start: -1 } : undefined)
        if (process === undefined || (found && found.start < lineage.since)) return
        if (lineage.agents.some((agent) => agent.pid === pid && agent.start === process.start)) return
        update({ agents: [...lineage.agents, identity(process)], group: lineage.group ?? process.group })

        // A wrapper that serves several threads started this one, so it has the wrapper's limit mark.
        const limit = limitMarkOf(lineage.marker)
        if (found && !leadsGroup && found.limitMark !== limit) yield* table.setLimitMark?.(found, limit) ?? Effect.void
      },
      // Where processes cannot be read, the census fails too, and the verdict is `unknown`.
      Effect.ignore({ log: "Debug" }),
    ),
    ownHelpers: (processes) => {
      const added = processes.map(identity)
      update({ servers: Arr.union(lineage.servers ?? [], added), helpers: Arr.union(lineage.helpers, added) })
    },
    trustGroup: () => update({ commandsLeaveGroup: true }),
    settle: Effect.gen(function* () {
      const { helpers } = yield* census
      const now = yield* table.now
      // A worker that started in the same step of the clock as the first turn could not be told from a job.
      if (helpers.some(({ start }) => start > now)) yield* Effect.sleep(CLOCK_STEP_MS)
    }),
    beginWork: Effect.map(table.now, (now) => {
      if (turns++ === 0) workBegan = now
      update({ firstTurn: lineage.firstTurn ?? now })
      openUse()
    }),
    endWork: Effect.map(table.now, (now) => {
      const { uses = [] } = lineage
      const last = uses.at(-1)
      if (--turns > 0 || last === undefined) return
      // The clock is read to the step before this one, and a server that began in this step was there for the turn.
      update({ uses: [...uses.slice(0, -1), ...(isUsed ? [{ ...last, to: now + 1 }] : [])] })
      isUsed = false
    }),
    markUse: () => {
      isUsed = true
      openUse()
    },
    beginClose: Effect.map(Effect.exit(census), () => void (isClosing = true)),
    awaitAgents: Effect.suspend(() => awaitExit(lineage.agents)),
    end: Effect.fnUntraced(function* (...kinds: ReadonlyArray<keyof Census.Census>) {
      const ended = new Map<number, Process>()
      // The third round catches what the second one's targets forked as they died.
      for (const signal of ["SIGTERM", "SIGKILL", "SIGKILL", undefined] as const) {
        const found = yield* census
        const survivors = kinds.flatMap((kind) => found[kind])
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
    const { bootId, machine } = table
    return build(table, { marker: randomUUID(), bootId, ...(machine && { machine }), since, ...empty }, true)
  })

/** The tree of a stored lineage, such as the one that a dead host left. */
export const inherit = (table: ProcessTable["Service"], lineage: Lineage): ProcessTree => build(table, lineage, false)

/** Those of the lineages that may still have a process. One that cannot be looked at may. */
export const stillRunning = (
  table: ProcessTable["Service"],
  lineages: ReadonlyArray<Lineage>,
): Effect.Effect<ReadonlyArray<Lineage>> => {
  const hasProcesses = (lineage: Lineage) =>
    Effect.match(inherit(table, lineage).census, {
      onSuccess: (census) => Census.members(census).length > 0,
      onFailure: () => true,
    })
  return Effect.filter(lineages, hasProcesses, { concurrency: "unbounded" })
}
