import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { makeSnapshot, MARKER, type Process, ProcessError, type ProcessTable } from "./ProcessTable.ts"
import * as System from "./System.ts"

const ROW = /^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\S+)\s+(\w{3} \w{3} +\d+ [\d:]{8} \d{4})\s*(.*?)\s*$/
const UNITS = "BKMGT"

const lines = (text: string) => text.split("\n").filter((line) => line.trim() !== "")

/** Parses `ps -o pid=,ppid=,pgid=,state=,lstart=,ucomm=`. A row that is not understood might be the one that matters. */
const parseRows = (text: string): Effect.Effect<ReadonlyArray<Omit<Process, "marker">>, ProcessError> =>
  Effect.forEach(lines(text), (line) => {
    const [, pid, parent, group, state, started, name = ""] = ROW.exec(line) ?? []
    const start = Date.parse(`${started} UTC`)
    if (state === undefined || Number.isNaN(start))
      return new ProcessError({ message: "the output of ps is not understood" })
    return Effect.succeed(
      state.startsWith("Z") ? [] : [{ pid: Number(pid), parent: Number(parent), group: Number(group), start, name }],
    )
  }).pipe(Effect.map((rows) => rows.flat()))

const byPid = (text: string): ReadonlyMap<number, string> =>
  new Map(lines(text).map((line) => [parseInt(line), line.replace(/^\s*\d+\s/, "").trimEnd()]))

/** Parses `top -l 1 -stats pid,mem`, whose sizes look like `812K` or `25M+`. */
const parseFootprints = (text: string): ReadonlyMap<number, number> =>
  new Map(
    Array.from(text.matchAll(/^\s*(\d+)[*-]?\s+([\d.]+)([BKMGT])[+-]?\s*$/gm), ([, pid, size, unit = "B"]) => [
      Number(pid),
      Math.round(Number(size) * 1024 ** UNITS.indexOf(unit)),
    ]),
  )

/** The process table of macOS, from `ps` and `top`. Its clock is the wall clock, in whole seconds. */
export const make: (run?: System.Run) => Effect.Effect<ProcessTable["Service"], ProcessError> = Effect.fnUntraced(
  function* (run: System.Run = System.run) {
    const bootId = (yield* run("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"])).trim()
    const ps = (flags: string, columns: string) => run("/bin/ps", [flags, "-o", columns])
    const rows = System.shared(() => Effect.flatMap(ps("-axww", "pid=,ppid=,pgid=,state=,lstart=,ucomm="), parseRows))
    const find = (pid: number) => Effect.map(rows(undefined), (all) => all.find((row) => row.pid === pid))
    const footprints = System.shared(() =>
      Effect.map(run("/usr/bin/top", ["-l", "1", "-s", "0", "-stats", "pid,mem"]), parseFootprints),
    )

    const scan = Effect.gen(function* () {
      const all = yield* rows(undefined)
      const commands = (flags: string) => Effect.map(ps(flags, "pid=,command="), byPid)
      const [plain, withEnv] = yield* Effect.all([commands("-axww"), commands("-axwwE")], { concurrency: 2 })
      // `-E` prints the environment behind the arguments. Only what it adds counts, since anyone may name a marker.
      const shownBy = (pid: number) => {
        const [args, whole] = [plain.get(pid), withEnv.get(pid)]
        const env = args !== undefined && whole?.startsWith(args) ? whole.slice(args.length) : ""
        return { marker: new RegExp(` ${MARKER}=(\\S*)`).exec(env)?.[1] ?? null, isBare: env === "" }
      }
      return makeSnapshot(
        bootId,
        all.map((row) => ({ ...row, ...shownBy(row.pid) })),
      )
    })

    return {
      bootId,
      self: { pid: process.pid, start: (yield* find(process.pid))?.start ?? 0 },
      // Start times are rounded down, so only the second before this one is certainly over.
      now: Effect.map(Clock.currentTimeMillis, (now) => now - (now % 1000) - 1),
      find,
      snapshot: System.shared(() => scan),
      // The physical footprint leaves out shared code.
      memory: ({ pid }) => System.privateMemory(Effect.map(footprints(undefined), (all) => all.get(pid))),
      signal: System.signalWith(find),
    }
  },
)
