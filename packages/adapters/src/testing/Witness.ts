/** What the operating system says of a sandbox's processes. It shares no code with the host, whose word it checks. */
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Sandbox } from "./Sandbox.ts"
import * as Darwin from "./witness/Darwin.ts"
import * as Linux from "./witness/Linux.ts"
import type { Observed, Observer } from "./witness/Observer.ts"
import * as Windows from "./witness/Windows.ts"

export type { Observed }

const observer: Observer =
  process.platform === "darwin" ? Darwin.make() : process.platform === "win32" ? Windows.observer : Linux.observer

/** The live processes that pass the test. */
export const where = (test: (process: Observed) => boolean): Effect.Effect<ReadonlyArray<Observed>> =>
  Effect.sync(() => observer.processes().filter((process) => test(process) && process.state !== "gone"))

export const observe = (pid: number): Effect.Effect<Observed | undefined> =>
  Effect.sync(() => observer.processes(pid)[0])

export const isAlive = (pid: number): Effect.Effect<boolean> =>
  Effect.map(observe(pid), (process) => process !== undefined && process.args.length > 0)

export const state = (pid: number): Effect.Effect<Observed["state"]> =>
  Effect.map(observe(pid), (process) => process?.state ?? "gone")

/** How many files this process has open. */
export const openFiles: Effect.Effect<number> = Effect.sync(observer.openFiles)

/** No other process can have the sandbox's home. One whose environment is hidden is known by the folder that it runs in. */
const isIn = ({ home }: Sandbox, process: Observed): boolean => {
  const { env } = process
  if (env.length > 0 || !observer.hidesEnvironments) return env.includes(`HOME=${home}`)
  return `${process.cwd}/`.startsWith(`${dirname(home)}/`)
}

const pidsOf = (processes: ReadonlyArray<Observed>) => processes.map(({ pid }) => pid)

/** Every live process of the sandbox. */
export const processes = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<Observed>> => where((_) => isIn(sandbox, _))

export const pids = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<number>> => Effect.map(processes(sandbox), pidsOf)

/** Those of them that are a sleeping drop-in's: its shell, and what that waits in. */
export const sleepers = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<number>> =>
  Effect.map(processes(sandbox), (all) => {
    const hasSleepState = ({ env }: Observed) => env.some((entry) => entry.startsWith("TORPOR_SLEEP_STATE_"))
    const shells = pidsOf(all.filter(({ args }) => args.includes("torpor-asleep")))
    return pidsOf(all.filter((_) => hasSleepState(_) || shells.includes(_.pid) || shells.includes(_.parent)))
  })

/** The daemons that commands in the sandbox have started. */
export const daemons = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<number>> =>
  Effect.map(processes(sandbox), (all) => pidsOf(all.filter(({ args }) => args.includes("--on-demand"))))

/** The running copies of the sandbox's MCP server. */
export const mcpServers = ({ mcpServer }: Sandbox): Effect.Effect<ReadonlyArray<number>> =>
  Effect.map(
    where(({ args }) => args.includes(mcpServer)),
    pidsOf,
  )

export const kill = (pid: number): Effect.Effect<void> => Effect.ignore(Effect.try(() => process.kill(pid, "SIGKILL")))

/** Kills what still runs in the sandbox, and waits until it has gone. */
export const clear = (sandbox: Sandbox): Effect.Effect<void> =>
  pids(sandbox).pipe(
    Effect.tap(Effect.forEach(kill)),
    Effect.repeat({ until: ({ length }) => length === 0, schedule: Schedule.spaced(20) }),
    Effect.asVoid,
  )
