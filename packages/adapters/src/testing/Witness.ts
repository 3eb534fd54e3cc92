/** What the operating system says of a sandbox's processes. It shares no code with the host, whose word it checks. */
import { readdirSync, readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Sandbox } from "./Sandbox.ts"

/** A process that has gone has no environment and no arguments, and neither has a zombie. */
const entries = (pid: number, file: "environ" | "cmdline" | "status"): Effect.Effect<ReadonlyArray<string>> =>
  Effect.try(() => readFileSync(`/proc/${pid}/${file}`, "utf8")).pipe(
    Effect.match({ onSuccess: (text) => text.split("\0").filter(Boolean), onFailure: () => [] }),
  )

const having = (file: "environ" | "cmdline", entry: string): Effect.Effect<ReadonlyArray<number>> =>
  Effect.suspend(() =>
    Effect.filter(readdirSync("/proc").map(Number).filter(Number.isInteger), (pid) =>
      Effect.map(entries(pid, file), (all) => all.includes(entry)),
    ),
  )

export const isAlive = (pid: number): Effect.Effect<boolean> =>
  Effect.map(entries(pid, "cmdline"), ({ length }) => length > 0)

/** An orphan may stay a zombie for a while. It is gone once its other threads are. */
export const state = (pid: number): Effect.Effect<"running" | "stopped" | "gone"> =>
  Effect.map(entries(pid, "status"), ([status]) => {
    if (status === undefined || /^State:\s+[ZX].*^Threads:\s+[01]$/ms.test(status)) return "gone"
    return /^State:\s+T/m.test(status) ? "stopped" : "running"
  })

/** Every live process that has the sandbox's home, which no other process can have. */
export const pids = ({ home }: Sandbox): Effect.Effect<ReadonlyArray<number>> => having("environ", `HOME=${home}`)

/** Those of them that are a sleeping drop-in's: its shell, and what that waits in. */
export const sleepers = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<number>> => {
  const isSleeper = (pid: number) =>
    Effect.map(entries(pid, "environ"), (all) => all.some((entry) => entry.startsWith("TORPOR_SLEEP_STATE_")))
  return Effect.flatMap(pids(sandbox), (all) => Effect.filter(all, isSleeper))
}

/** The daemons that commands in the sandbox have started. */
export const daemons = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<number>> =>
  Effect.flatMap(pids(sandbox), (all) =>
    Effect.filter(all, (pid) => Effect.map(entries(pid, "cmdline"), (words) => words.includes("--on-demand"))),
  )

/** The running copies of the sandbox's MCP server. */
export const mcpServers = ({ mcpServer }: Sandbox): Effect.Effect<ReadonlyArray<number>> => having("cmdline", mcpServer)

export const kill = (pid: number): Effect.Effect<void> => Effect.ignore(Effect.try(() => process.kill(pid, "SIGKILL")))

/** Kills what still runs in the sandbox, and waits until it has gone. */
export const clear = (sandbox: Sandbox): Effect.Effect<void> =>
  pids(sandbox).pipe(
    Effect.tap(Effect.forEach(kill)),
    Effect.repeat({ until: ({ length }) => length === 0, schedule: Schedule.spaced(20) }),
    Effect.asVoid,
  )
