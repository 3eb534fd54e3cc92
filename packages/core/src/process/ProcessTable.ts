import type { ChildProcess } from "node:child_process"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { Lineage, ProcessId } from "../model/Lineage.ts"
import type { Env } from "../model/Thread.ts"

/** The environment variable that marks every process of one connection. `MARKER=none` disowns a process. */
export const MARKER = "TORPOR_CONNECTION"

/**
 * A second mark, for a process that drops or overwrites its environment, as nginx and ssh-agent do: a soft limit on
 * resident memory, in bytes, which Linux does not enforce and every child inherits. It is exact in a double.
 */
export const limitMarkOf = (marker: string): number =>
  (2 ** 50 + parseInt(marker.replaceAll("-", "").slice(0, 12), 16)) * 1024

export type { ProcessId }

export interface Process extends ProcessId {
  readonly parent: number
  readonly group: number
  /** The executable's short name, for people. It identifies nothing, and never holds arguments. */
  readonly name: string
  readonly marker: string | null
  /** Set if it showed no environment at all, as in the midst of an `exec`. Its lack of a marker then says nothing. */
  readonly isBare?: boolean
  /** Set for an orphan of the user's whose environment the system hides, so that nothing says whose it is. */
  readonly isStray?: boolean
  /** Set in a census for a stray that started during one of the connection's turns. It is listed, and never signalled. */
  readonly isPresumed?: boolean
  /** Its soft limit on resident memory, where the system shows it. See `limitMarkOf`. */
  readonly limitMark?: number
}

/** Bytes, with shared pages divided among those who share them. `anonymous` is about what one more would cost. */
export interface Memory {
  readonly proportional: number
  readonly anonymous: number
}

export class ProcessError extends Data.TaggedError("ProcessError")<{ readonly message: string }> {}

/** Whether this machine's table has proved itself. See `SelfTest.ts`. */
export interface SelfTest {
  /** What went wrong in this host's last test. While there is something, every verdict is `unknown`. */
  readonly failure: () => string | undefined
  readonly isRunning: () => boolean
  /** The test, if one is needed now. It counts as running from this call on, so run it. */
  readonly beginIfDue: () => Effect.Effect<void> | undefined
}

/** Starts a process with pipes for its stdio. */
export type Spawn = (
  file: string,
  args: ReadonlyArray<string>,
  options: { readonly cwd: string; readonly env: Env },
) => ChildProcess

/** Process control: all that a host knows of, and does to, the machine's processes. */
export class ProcessTable extends Context.Service<
  ProcessTable,
  {
    /** Names this boot and, after a space where there are several, this space of pids. */
    readonly bootId: string
    /** Names this machine across its boots. */
    readonly machine?: string
    /** Set where the system has no process groups. Each process is then in one of its own. */
    readonly hasNoGroups?: boolean
    /** Set where a snapshot may have strays. */
    readonly hidesEnvironments?: boolean
    readonly self: ProcessId
    /** Absent in a table whose processes are not real. */
    readonly selfTest?: SelfTest
    /** Milliseconds on the table's own clock. A process that starts after this is read has a later `start`. */
    readonly now: Effect.Effect<number>
    /** One live process, without its marker. A zombie is not alive. */
    readonly find: (pid: number) => Effect.Effect<Omit<Process, "marker"> | undefined, ProcessError>
    /** At least the live processes that started at or after `since`, as read after this call. Windows looks closely only at those of `lineages`. */
    readonly snapshot: (since: number, lineages?: ReadonlyArray<Lineage>) => Effect.Effect<Snapshot, ProcessError>
    /** Zero for a process that has gone. */
    readonly memory: (process: ProcessId) => Effect.Effect<Memory>
    /** Gives a running process the limit mark, for its later children. Absent where the system has no such mark. */
    readonly setLimitMark?: (process: ProcessId, limit: number) => Effect.Effect<void, ProcessError>
    /** Starts a process of the tree with that marker. Absent where Node's own `spawn` will do. */
    readonly spawn?: (marker: string, ...start: Parameters<Spawn>) => ChildProcess
    /** Signals the process only if pid and start time both still match. */
    readonly signal: (process: ProcessId, signal: "SIGTERM" | "SIGKILL") => Effect.Effect<void, ProcessError>
  }
>()("torpor/ProcessTable") {}

/** What costs more to read, and is read only for the processes that it is asked of. */
export interface Details {
  /** Names the pipe on its stdin. It is `null` if nobody can write to that any more, and `undefined` if it cannot be seen. */
  readonly stdinOf: (process: Process) => string | null | undefined
  /** Whether its stdio is a pipe or a terminal whose other end one of `holders` may have. */
  readonly isTiedTo: (process: Process, holders: ReadonlyArray<Process>) => boolean
  /** Its program and arguments. They may hold secrets, so they are only ever compared. */
  readonly commandOf: (process: Process) => string
}

export interface Snapshot extends Details {
  readonly bootId: string
  readonly strays: ReadonlyArray<Process>
  readonly byPid: (pid: number) => ReadonlyArray<Process>
  readonly byParent: (pid: number) => ReadonlyArray<Process>
  readonly byGroup: (group: number) => ReadonlyArray<Process>
  readonly byMarker: (marker: string) => ReadonlyArray<Process>
  readonly byLimitMark: (limit: number) => ReadonlyArray<Process>
  /** On Windows, those that count for the lineage because its Job Object holds them. */
  readonly inJobObject?: (lineage: Lineage) => ReadonlyArray<Process>
}

const noDetails: Details = { stdinOf: () => undefined, isTiedTo: () => false, commandOf: ({ name }) => name }

export const makeSnapshot = (
  bootId: string,
  processes: ReadonlyArray<Process>,
  details: Details = noDetails,
): Snapshot => {
  const index = <K extends keyof Process>(field: K) => {
    const groups = new Map<Process[K], Array<Process>>()
    for (const process of processes) {
      const group = groups.get(process[field])
      if (group === undefined) groups.set(process[field], [process])
      else group.push(process)
    }
    return (key: Process[K]): ReadonlyArray<Process> => groups.get(key) ?? []
  }
  return {
    bootId,
    strays: processes.filter(({ isStray }) => isStray),
    byPid: index("pid"),
    byParent: index("parent"),
    byGroup: index("group"),
    byMarker: index("marker"),
    byLimitMark: index("limitMark"),
    ...details,
  }
}
