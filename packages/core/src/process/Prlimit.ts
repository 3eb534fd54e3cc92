/** Resource limits on Linux. Node can neither read nor set them, so `/proc` and util-linux's `prlimit` do. */
import { existsSync, readFileSync } from "node:fs"
import * as Record from "effect/Record"

/** By `prlimit`'s name for each limit, its row in `/proc/PID/limits`. */
const rows = {
  rss: "resident set",
  nofile: "open files",
  nproc: "processes",
  as: "address space",
  data: "data size",
  fsize: "file size",
  stack: "stack size",
  cpu: "cpu time",
}

/** A limit that is not set is `Infinity`. */
export type Limits = Readonly<Record<string, number>>

export const program = (): string | undefined =>
  process.platform === "linux" ? ["/usr/bin/prlimit", "/bin/prlimit"].find(existsSync) : undefined

/** This process's limits. Other systems show none. */
export const own = (): { readonly soft: Limits; readonly hard: Limits } => {
  if (process.platform !== "linux") return { soft: {}, hard: {} }
  const table = readFileSync("/proc/self/limits", "utf8")
  const column = (index: number) =>
    Record.map(rows, (row) => {
      const value = new RegExp(`^Max ${row} +(\\S+) +(\\S+)`, "m").exec(table)?.[index] ?? "unlimited"
      return value === "unlimited" ? Infinity : Number(value)
    })
  return { soft: column(1), hard: column(2) }
}

/** Sets only the soft limits, so that a host that runs inside an agent can set its own. */
export const flags = (soft: Limits): ReadonlyArray<string> =>
  Object.entries(soft).map(([name, value]) => `--${name}=${value === Infinity ? "unlimited" : BigInt(value)}:`)
