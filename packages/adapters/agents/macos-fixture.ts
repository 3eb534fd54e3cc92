/**
 * A stand-in for macOS's `ps`, `top` and `sysctl`, over the real processes of this Linux machine. It follows Apple's sources: start
 * times in whole seconds, no pipes, and no environment for the system's own programs or behind npm's title.
 */
import { execFileSync } from "node:child_process"
import { uptime } from "node:os"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Darwin from "@torpor/core/process/Darwin"
import { parseStat } from "@torpor/core/process/Linux"
import * as Platform from "@torpor/core/process/Platform"
import * as Prlimit from "@torpor/core/process/Prlimit"
import * as Proc from "../src/testing/witness/Linux.ts"

export const canImitate = Prlimit.program() !== undefined

/** Other tests' orphans would pass for this Mac's. Its own processes are known by a limit that Linux does not enforce. */
const TAG = 1_000_000 + process.pid
if (canImitate) execFileSync(Prlimit.program()!, [`--pid=${process.pid}`, `--locks=${TAG}:`])
const isOnThisMac = (pid: number) => new RegExp(`^Max file locks +${TAG} `, "m").test(Proc.read(pid, "limits"))

/** Linux rounds start times down to 10 ms, and no process may seem older than it is. */
const BOOTED_AT = Date.now() - uptime() * 1000 + 11

const lstart = (start: number) => {
  const [weekday, day, month, year, time] = new Date(BOOTED_AT + start).toUTCString().split(/,? /)
  return `${weekday} ${month} ${String(Number(day)).padStart(2)} ${time} ${year}    `
}

const words = (pid: number, file: string) =>
  Proc.read(pid, file).split("\0").filter(Boolean).join(" ").replaceAll("\n", "\\012")

/** The columns of one process, if it is still there. */
const columnsOf = (pid: number, withEnvironment: boolean): Record<string, string> | undefined => {
  const program = Proc.link(pid, "exe") ?? ""
  const args = words(pid, "cmdline")
  const isRestricted = /^(\/usr)?\/s?bin\//.test(program) && basename(program) !== "node"
  const env = withEnvironment && !isRestricted && !args.startsWith("npm ") ? words(pid, "environ") : ""
  const stat = parseStat(Proc.read(pid, "stat"))
  if (stat === undefined) return undefined
  const name = basename(program).slice(0, 16)
  return {
    pid: String(pid).padStart(5),
    ppid: String(isOnThisMac(stat.parent) ? stat.parent : 1).padStart(5),
    pgid: String(stat.group).padStart(5),
    uid: String(process.geteuid!()).padStart(5),
    state: "S   ",
    ucomm: name.padEnd(16),
    lstart: lstart(stat.start),
    command: `${args || `(${name})`} ${env}`.trimEnd(),
    args: `${args || `(${name})`} ${env}`.trimEnd(),
  }
}

const ps = (args: ReadonlyArray<string>) => {
  const valueOf = (flag: string) => (args.includes(flag) ? args[args.indexOf(flag) + 1].split(",") : undefined)
  const columns = valueOf("-o")!.map((column) => column.replace("=", ""))
  return (valueOf("-p")?.map(Number) ?? Proc.pids())
    .filter(isOnThisMac)
    .flatMap((pid) => columnsOf(pid, args[0].includes("E")) ?? [])
    .map((row) => `${columns.map((column) => row[column]).join(" ")}\n`)
    .join("")
}

const top = () => {
  const rows = Proc.pids().filter(isOnThisMac)
  return `Processes: ${rows.length} total\n\nPID  MEM  \n${rows.map((pid) => `${pid}  ${Proc.status(pid, "RssAnon") || 0}K\n`).join("")}`
}

/** What the program of macOS with that path would print. */
export const output = (file: string, args: ReadonlyArray<string>): string =>
  file === "/bin/ps" ? ps(args) : file === "/usr/bin/top" ? top() : "1B2C3D4E-0000-4000-8000-00000000ABCD\n"

/** Torpor's own code for macOS on the stand-in, with the names of the programs that it has run. */
export const make = () => {
  const runs: Array<string> = []
  const run = (file: string, args: ReadonlyArray<string>) =>
    Effect.andThen(
      // About what a fast Mac takes, so that readings overlap with what they read.
      Effect.sleep(20),
      Effect.sync(() => (runs.push(basename(file)), output(file, args))),
    )
  return { runs, platform: Platform.layerOf(Darwin.make(run)) }
}
