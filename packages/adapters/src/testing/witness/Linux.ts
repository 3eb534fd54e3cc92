/** The one place where the test kit and its tests read `/proc`. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs"
import * as Option from "effect/Option"
import type { Observed, Observer } from "./Observer.ts"

const readText = Option.liftThrowable((path: string) => readFileSync(path, "utf8"))
const readLink = Option.liftThrowable((path: string) => readlinkSync(path))

/** One of a process's files, which is empty once the process has gone. */
export const read = (pid: number, file: string): string => Option.getOrElse(readText(`/proc/${pid}/${file}`), String)

/** Where one of a process's links leads, such as `exe`. */
export const link = (pid: number, name: string): string | undefined =>
  Option.getOrUndefined(readLink(`/proc/${pid}/${name}`))

export const descriptors = (pid: number): ReadonlyArray<string> => readdirSync(`/proc/${pid}/fd`)

export const pids = (): ReadonlyArray<number> => readdirSync("/proc").map(Number).filter(Number.isInteger)

/** A number from its status, such as `PPid`. Sizes are in kB. */
export const status = (pid: number, field: string): number =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(read(pid, "status"))?.[1])

/** Each part is read when it is asked for. A zombie has no arguments and no environment. */
const observe = (pid: number): Observed => ({
  pid,
  get parent() {
    return status(pid, "PPid")
  },
  // An orphan may stay a zombie for a while. It is gone once its other threads are.
  get state() {
    const text = read(pid, "status")
    if (text === "" || /^State:\s+[ZX].*^Threads:\s+[01]$/ms.test(text)) return "gone"
    return /^State:\s+T/m.test(text) ? "stopped" : "running"
  },
  get args() {
    return read(pid, "cmdline").split("\0").filter(Boolean)
  },
  get env() {
    return read(pid, "environ").split("\0").filter(Boolean)
  },
  get cwd() {
    return link(pid, "cwd")
  },
})

export const observer: Observer = {
  processes: (pid) => (pid === undefined ? pids() : [pid]).map(observe),
  hidesEnvironments: false,
  openFiles: () => descriptors(process.pid).length,
}
