import { readdirSync, readFile, readFileSync, statSync } from "node:fs"
import { hostname } from "node:os"
import * as Effect from "effect/Effect"
import * as LinuxDetails from "./LinuxDetails.ts"
import * as Prlimit from "./Prlimit.ts"
import { makeSnapshot, MARKER, type Process, type ProcessTable } from "./ProcessTable.ts"
import { attempt, hasCode, run, shared, signalWith } from "./System.ts"

/** Reads a file of a process that may have gone, or may be another user's. Any other failure proves nothing. */
const readIfOurs = (path: string): string | undefined => {
  try {
    return readFileSync(path, "utf8")
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH", "EACCES", "EPERM")) return undefined
    throw error
  }
}

/** Parses `/proc/<pid>/stat`. The name may hold spaces and parentheses, so fields count from the last `)`. */
export const parseStat = (line: string): Omit<Process, "marker"> | undefined => {
  const end = line.lastIndexOf(")")
  const fields = line.slice(end + 2).split(" ", 23)
  // A process whose main thread has exited shows as a zombie while its other threads run on.
  const dead = (fields[0] === "Z" || fields[0] === "X") && Number(fields[17]) <= 1
  if (fields.length < 20 || dead) return undefined
  const name = line.slice(line.indexOf("(") + 1, end)
  return {
    pid: parseInt(line),
    name,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    start: Number(fields[19]) * 10,
    limitMark: Number(fields[22]),
  }
}

const markerPattern = new RegExp(`(?:^|\0)${MARKER}=([^\0]*)`)

const bytes = (rollup: string, field: string): number =>
  Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(rollup)?.[1] ?? 0) * 1024

/** A machine's id is not to be shown to others, so only its start is used. Most containers have none. */
const machineName = (): string => readIfOurs("/etc/machine-id")?.trim().slice(0, 8) || hostname()

/** The process table of Linux. Its clock is the time since boot, in steps of 10 ms. */
export const make = (): ProcessTable["Service"] => {
  const namespace = statSync("/proc/self/ns/pid", { throwIfNoEntry: false })?.ino
  const bootId = `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${namespace}`
  const stat = (pid: number | string) => parseStat(readIfOurs(`/proc/${pid}/stat`) ?? "")
  const find = (pid: number) => attempt(`read process ${pid}`, () => stat(pid))

  const scan = Effect.fnUntraced(function* (since: number) {
    const pids = yield* attempt("list processes", () => readdirSync("/proc").filter((name) => /^\d+$/.test(name)))
    const processes: Array<Process> = []
    // These reads take microseconds each, so they are synchronous, with a pause for other work between batches.
    for (let from = 0; from < pids.length; from += 128) {
      if (from > 0) yield* Effect.yieldNow
      yield* attempt("read processes", () => {
        for (const pid of pids.slice(from, from + 128)) {
          const found = stat(pid)
          if (found === undefined || found.start < since) continue
          const env = readIfOurs(`/proc/${pid}/environ`)
          processes.push({ ...found, marker: markerPattern.exec(env ?? "")?.[1] ?? null, isBare: env === "" })
        }
      })
    }
    return makeSnapshot(bootId, processes, LinuxDetails.make())
  })

  return {
    bootId,
    machine: machineName(),
    self: { pid: process.pid, start: stat(process.pid)?.start ?? 0 },
    // Start times are rounded down, so only the step before this one is certainly over.
    now: Effect.sync(() => Math.round(parseFloat(readFileSync("/proc/uptime", "utf8")) * 1000) - 1),
    find,
    snapshot: shared((times) => scan(times.reduce((a, b) => Math.min(a, b)))),
    // The kernel walks the page tables to answer this, which takes milliseconds: it runs off the event loop.
    memory: ({ pid }) =>
      Effect.callback((resume) =>
        readFile(`/proc/${pid}/smaps_rollup`, "utf8", (error, rollup) => {
          const text = error ? "" : rollup
          resume(Effect.succeed({ proportional: bytes(text, "Pss"), anonymous: bytes(text, "Anonymous") }))
        }),
      ),
    setLimitMark: ({ pid, start }, limit) =>
      Effect.flatMap(find(pid), (found) => {
        const program = Prlimit.program()
        if (program === undefined || found?.start !== start) return Effect.void
        return Effect.asVoid(run(program, [`--pid=${pid}`, ...Prlimit.flags({ rss: limit })]))
      }),
    signal: signalWith(find),
  }
}
