import { randomUUID } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Lineage } from "../model/Lineage.ts"
import * as Census from "./Census.ts"
import {
  type Details,
  limitMarkOf,
  MARKER,
  type Process,
  ProcessError,
  type ProcessId,
  type ProcessTable,
  type Spawn,
} from "./ProcessTable.ts"

const GRACE_MS = 1000
const MAX_USES = 8
const MAX_TURNS = 32

const identity = ({ pid, start }: ProcessId): ProcessId => ({ pid, start })

export interface Survey extends Pick<Details, "commandOf"> {
  readonly census: Census.Census
}

const isProven = ({ isPresumed }: Process) => !isPresumed

export const describe = (processes: ReadonlyArray<Pick<Process, "pid" | "name">>): string =>
  processes.map(({ pid, name }) => `${name} (pid ${pid})`).join(", ")

/** The processes of one connection. Nothing outside its census is ever signalled. */
export class ProcessTree {
  readonly #table: ProcessTable["Service"]
  #lineage: Lineage
  #isAttended: boolean
  #isClosing = false
  /** The turns that are running, which are several in a shared agent, and whether any of them has used a server. */
  #turns = 0
  #isUsed = false
  #workBegan: number

  constructor(table: ProcessTable["Service"], lineage: Lineage, isAttended: boolean) {
    this.#table = table
    this.#lineage = lineage
    this.#isAttended = isAttended
    this.#workBegan = lineage.since
  }

  lineage(): Lineage {
    return this.#lineage
  }

  /** Add this to the environment of every process that the connection starts. */
  get env(): Readonly<Record<string, string>> {
    return { [MARKER]: this.#lineage.marker }
  }

  /** The system's own way to start a process in this tree, if it has one. */
  get spawn(): Spawn | undefined {
    return this.#table.spawn?.bind(undefined, this.#lineage.marker)
  }

  /** Where its processes are, if they cannot be seen from here. Only a reboot proves them gone without a look. */
  get hiddenIn(): string | undefined {
    const here = this.#table
    const { bootId, machine = here.machine } = this.#lineage
    if (bootId === here.bootId) return undefined
    if (bootId.split(" ")[0] === here.bootId.split(" ")[0]) return "another container"
    return machine === here.machine ? undefined : "another machine or container"
  }

  /** Why a census may miss processes, if this machine has failed its self-test. */
  get doubt(): string | undefined {
    return this.#table.selfTest?.failure()
  }

  /** Fails where the processes cannot be seen. */
  get census(): Effect.Effect<Census.Census, ProcessError> {
    return Effect.map(this.survey, ({ census }) => census)
  }

  /** The census, with the program and arguments of each process in it. */
  get survey(): Effect.Effect<Survey, ProcessError> {
    if (this.hiddenIn !== undefined) {
      return new ProcessError({ message: `its processes are in ${this.hiddenIn}, and cannot be seen from here` })
    }
    return Effect.map(this.#table.snapshot(this.#lineage.since, [this.#lineage]), (snapshot) => {
      const { group, agents } = this.#lineage
      const found = Census.take(this.#lineage, snapshot, { isAttended: this.#isAttended, isClosing: this.#isClosing })
      this.#isAttended &&= group === null || snapshot.byGroup(group).length > 0
      this.#update({
        agents: agents.length > 0 ? agents : found.agents.map(identity),
        helpers: found.helpers.map(identity),
        others: [...found.jobs, ...found.detached].filter(isProven).map(identity),
      })
      return { census: found, commandOf: snapshot.commandOf }
    })
  }

  /** Whether it may still have a process. One that cannot be looked at may. */
  get isRunning(): Effect.Effect<boolean> {
    return Effect.match(this.census, { onSuccess: (_) => Census.members(_).length > 0, onFailure: () => true })
  }

  /** Declares a process to be the agent itself: it is waited for, and only `--force` ends it. `isChild` says that this host started it. */
  ownAgent(pid: number, isChild = false): Effect.Effect<void> {
    const own = Effect.flatMap(this.#table.find(pid), (found) => {
      const { since, agents, group, marker } = this.#lineage
      // A launcher may be gone already. A group that it led is still ours, and no process has that start time.
      const process = found ?? (isChild ? { pid, group: pid, start: -1 } : undefined)
      if (process === undefined || (found && found.start < since)) return Effect.void
      if (agents.some((agent) => agent.pid === pid && agent.start === process.start)) return Effect.void
      this.#update({ agents: [...agents, identity(process)], group: group ?? process.group })

      // A wrapper that serves several threads started this one, so it has the wrapper's limit mark.
      const limit = limitMarkOf(marker)
      if (found === undefined || isChild || found.limitMark === limit) return Effect.void
      return this.#table.setLimitMark?.(found, limit) ?? Effect.void
    })
    // Where processes cannot be read, the census fails too, and the verdict is `unknown`.
    return Effect.ignore(own, { log: "Debug" })
  }

  /** Whether a process may be the agent behind its launchers. They share its group. Where there are none, it must be early. */
  mayBeAgent({ group, start }: Process): boolean {
    const lineage = this.#lineage
    return this.#table.hasNoGroups ? start <= (lineage.firstTurn ?? Infinity) : group === lineage.group
  }

  /** Declares processes from a census to be servers, where an adapter knows better than the default rule. */
  ownHelpers(processes: ReadonlyArray<ProcessId>): void {
    const { servers = [], helpers } = this.#lineage
    const added = processes.map(identity)
    this.#update({ servers: Arr.union(servers, added), helpers: Arr.union(helpers, added) })
  }

  /** Declares that the session lives in an agent that holds others too, and with `null`, that this agent has closed it. */
  setSharedAgent(agent: ProcessId | null): void {
    const { since } = this.#lineage
    this.#update({ sharedAgent: agent && identity(agent), since: Math.min(since, agent?.start ?? since) })
  }

  /** Gives up processes that may be another connection's, with their descendants. They are neither waited for nor signalled. */
  disown(processes: ReadonlyArray<ProcessId>): Effect.Effect<void, ProcessError> {
    return Effect.map(this.census, (census) => {
      const pids = new Set(processes.map(({ pid }) => pid))
      for (const pid of pids) for (const child of Census.members(census)) if (child.parent === pid) pids.add(child.pid)
      const { servers = [], helpers, others } = this.#lineage
      const without = (ids: ReadonlyArray<ProcessId>) => ids.filter(({ pid }) => !pids.has(pid))
      this.#update({ servers: without(servers), helpers: without(helpers), others: without(others) })
    })
  }

  /** Declares that the agent's shell commands leave its process group, so that a late server in that group is a helper. */
  trustGroup(): void {
    this.#update({ commandsLeaveGroup: true })
  }

  /** Records the agent's helpers once it has started. After a crash, nothing else tells them from what must be left. */
  get settle(): Effect.Effect<void, ProcessError> {
    return Effect.zipWith(this.census, this.#table.now, ({ helpers, jobs }, now) => {
      // What started in the same step of the clock as the first turn could not be told from a job. On macOS a step is a second.
      const early = [...helpers, ...jobs].filter(({ start }) => start > now).map(identity)
      if (early.length > 0 && this.#lineage.firstTurn === null) this.#update({ early })
    })
  }

  /** A turn begins, or other work of the user's. What the agent and its servers start from now on is a job. */
  get beginWork(): Effect.Effect<void> {
    return Effect.map(this.#table.now, (now) => {
      if (this.#turns++ === 0) this.#workBegan = now
      this.#update({ firstTurn: this.#lineage.firstTurn ?? now })
      this.#openUse()
    })
  }

  /** A turn that `beginWork` announced is over. If no server was used in it, what the servers started is their own. */
  get endWork(): Effect.Effect<void> {
    return Effect.map(this.#table.now, (now) => {
      const { uses = [] } = this.#lineage
      const last = uses.at(-1)
      if (this.#table.hidesEnvironments) this.#recordTurn(now + 1)
      if (--this.#turns > 0 || last === undefined) return
      // The clock is read to the step before this one, and a server that began in this step was there for the turn.
      this.#update({ uses: uses.slice(0, -1).concat(this.#isUsed ? { ...last, to: now + 1 } : []) })
      this.#isUsed = false
    })
  }

  /** A server has been used, in the running turn or by the background work of the last one. */
  markUse(): void {
    this.#isUsed = true
    this.#openUse()
  }

  /** Takes the last census in which parents tell who is who. Those that are helpers in it stay so. */
  get beginClose(): Effect.Effect<void> {
    return Effect.map(Effect.exit(this.census), () => void (this.#isClosing = true))
  }

  /** Waits, without limit, until the agent's own processes are gone. */
  get awaitAgents(): Effect.Effect<void, ProcessError> {
    if (this.#lineage.bootId !== this.#table.bootId) return Effect.void
    return Effect.suspend(() => awaitExit(this.#table, this.#lineage.agents))
  }

  /** Ends these kinds of process with TERM and then KILL, and returns those that were signalled. */
  end(...kinds: ReadonlyArray<keyof Census.Census>): Effect.Effect<ReadonlyArray<Process>, ProcessError> {
    const survivors = Effect.map(this.census, (found) => kinds.flatMap((kind) => found[kind]).filter(isProven))
    return endAll(this.#table, survivors)
  }

  #update(change: Partial<Lineage>): void {
    const next = { ...this.#lineage, ...change }
    if (!isDeepStrictEqual(next, this.#lineage)) this.#lineage = next
  }

  /** The first span takes in the agent's start, with its hooks. Past the most that are kept, the last span grows. */
  #recordTurn(to: number): void {
    const { since, turns = [] } = this.#lineage
    const last = turns.at(-1)
    if (last === undefined) return this.#update({ turns: [{ from: since, to }] })
    const grows = last.to >= this.#workBegan || turns.length >= MAX_TURNS
    this.#update({ turns: grows ? turns.with(-1, { ...last, to }) : turns.concat({ from: this.#workBegan, to }) })
  }

  /** Past the most that are kept, the last span is opened again. A longer span only makes more processes jobs. */
  #openUse(): void {
    const { uses = [] } = this.#lineage
    const last = uses.at(-1)
    if (last?.to === null) return
    const isFull = last !== undefined && uses.length >= MAX_USES
    this.#isUsed ||= isFull
    this.#update({
      uses: isFull ? uses.with(-1, { ...last, to: null }) : uses.concat({ from: this.#workBegan, to: null }),
    })
  }
}

const awaitExit = Effect.fnUntraced(function* (table: ProcessTable["Service"], processes: ReadonlyArray<ProcessId>) {
  let pause = 2
  for (const { pid, start } of processes) {
    while ((yield* table.find(pid))?.start === start) yield* Effect.sleep((pause = Math.min(pause * 1.5, 200)))
  }
})

const endAll = Effect.fnUntraced(function* (
  table: ProcessTable["Service"],
  findSurvivors: Effect.Effect<ReadonlyArray<Process>, ProcessError>,
) {
  const ended = new Map<number, Process>()
  // The third round catches what the second one's targets forked as they died.
  for (const signal of ["SIGTERM", "SIGKILL", "SIGKILL", undefined] as const) {
    const survivors = yield* findSurvivors
    if (survivors.length === 0) break
    if (signal === undefined) return yield* new ProcessError({ message: `${describe(survivors)} survived SIGKILL` })
    for (const process of survivors) {
      yield* table.signal(process, signal)
      ended.set(process.pid, process)
    }
    yield* Effect.timeoutOption(awaitExit(table, survivors), GRACE_MS)
  }
  return [...ended.values()]
})

/** A new tree, with a marker of its own and no process yet. `wrapper` is the tree of the program that is to start them. */
export const make = (table: ProcessTable["Service"], wrapper?: ProcessTree): Effect.Effect<ProcessTree> =>
  Effect.map(table.now, (since) => {
    const empty = { firstTurn: null, group: null, agents: [], helpers: [], others: [] }
    const { bootId, machine } = table
    const place = { bootId, ...(machine && { machine }), ...(wrapper && { wrapper: wrapper.lineage().marker }) }
    return new ProcessTree(table, { marker: randomUUID(), ...place, since, ...empty }, true)
  })

/** The tree of a stored lineage, such as the one that a dead host left. */
export const inherit = (table: ProcessTable["Service"], lineage: Lineage): ProcessTree =>
  new ProcessTree(table, lineage, false)

/** Those of the lineages that may still have a process. */
export const stillRunning = (
  table: ProcessTable["Service"],
  lineages: ReadonlyArray<Lineage>,
): Effect.Effect<ReadonlyArray<Lineage>> =>
  Effect.filter(lineages, (lineage) => inherit(table, lineage).isRunning, { concurrency: "unbounded" })
