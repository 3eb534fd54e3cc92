import * as Effect from "effect/Effect"
import {
  type Details,
  makeSnapshot,
  type Process,
  ProcessError,
  type ProcessId,
  type ProcessTable,
} from "@torpor/core/process/ProcessTable"

export interface Spec extends Partial<Omit<Process, "start">> {
  readonly memoryBytes?: number
  /** The signals that it survives. */
  readonly ignores?: ReadonlyArray<"SIGTERM" | "SIGKILL">
  readonly onExit?: () => void
  /** Names the pipe on its stdin, or is `null` if nobody writes to that. Left out, it cannot be seen. */
  readonly stdin?: string | null
  /** Whether it holds a pipe or a terminal of the agent's. */
  readonly isTied?: boolean
}

/** A process table in memory, for specs that run on `TestClock`. */
export class FakeMachine {
  readonly processes = new Map<number, Process & Spec>()
  /** Every signal that was delivered. */
  readonly signals: Array<{ readonly pid: number; readonly signal: string }> = []
  /** While set, sending a signal or reading the table fails with this message. */
  signalError: string | undefined
  readError: string | undefined
  /** Where the hosts that start from now on are. A host sees only the processes of its own machine and container. */
  name = "machine"
  container = "host"
  readonly #details: Details = {
    stdinOf: ({ pid }) => this.processes.get(pid)?.stdin,
    isTiedTo: ({ pid }, holders) => holders.length > 0 && this.processes.get(pid)?.isTied === true,
    commandOf: ({ name }) => name,
  }
  #boots = 0
  #nextPid = 100
  #time = 0

  /** Starts a process. By default it leads a group of its own, and has no parent but pid 1. */
  spawn(spec: Spec = {}): Process {
    const pid = spec.pid ?? this.#nextPid++
    const process = { name: "process", parent: 1, group: pid, marker: null, ...spec, pid, start: ++this.#time }
    this.processes.set(pid, process)
    return process
  }

  exit(pid: number): void {
    const process = this.processes.get(pid)
    this.processes.delete(pid)
    process?.onExit?.()
  }

  reboot(): void {
    this.processes.clear()
    this.#boots++
  }

  /** The table as one host's process sees it. */
  table(self: ProcessId = this.spawn({ name: "host" })): ProcessTable["Service"] {
    const bootId = `${this.name}-boot-${this.#boots} ${this.container}`
    const unless = <A>(error: () => string | undefined, run: () => A): Effect.Effect<A, ProcessError> =>
      Effect.suspend(() => {
        const message = error()
        return message === undefined ? Effect.succeed(run()) : new ProcessError({ message })
      })
    const read = <A>(run: () => A) => unless(() => this.readError, run)
    return {
      bootId,
      machine: this.name,
      self: { pid: self.pid, start: self.start },
      now: Effect.sync(() => this.#time),
      find: (pid) => read(() => this.processes.get(pid)),
      snapshot: (since) =>
        read(() =>
          makeSnapshot(
            bootId,
            [...this.processes.values()].filter((_) => _.start >= since),
            this.#details,
          ),
        ),
      memory: ({ pid }) =>
        Effect.sync(() => {
          const bytes = this.processes.get(pid)?.memoryBytes ?? 0
          return { proportional: bytes, anonymous: bytes }
        }),
      signal: ({ pid, start }, signal) =>
        unless(
          () => this.signalError,
          () => {
            const process = this.processes.get(pid)
            if (process?.start !== start) return
            this.signals.push({ pid, signal })
            if (!process.ignores?.includes(signal)) this.exit(pid)
          },
        ),
    }
  }
}
