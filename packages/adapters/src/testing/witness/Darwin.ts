/** macOS, through `ps` and `lsof`. `ps` joins arguments and variables with spaces, so they are split at every space. */
import { spawnSync } from "node:child_process"
import { readdirSync } from "node:fs"
import type { Observed, Observer } from "./Observer.ts"

/** Both programs exit with 1 when there is nothing to list. */
const runProgram = (file: string, args: ReadonlyArray<string>): string => {
  const { stdout, error } = spawnSync(file, args, { env: { LC_ALL: "C" }, encoding: "utf8", maxBuffer: 2 ** 28 })
  if (error !== undefined) throw error
  return stdout
}

export const make = (run: typeof runProgram = runProgram): Observer => {
  const rows = (flags: ReadonlyArray<string>) =>
    run("/bin/ps", [...flags, "-o", "pid=,ppid=,state=,args="])
      .split("\n")
      .filter((line) => line.trim() !== "")
      .map((line) => line.trim().split(/ +/))

  /** `lsof` prints a process's pid behind a `p`, and then its folder behind an `n`. */
  const folders = (pids: ReadonlyArray<string>) => {
    const text = run("/usr/sbin/lsof", ["-a", "-d", "cwd", "-Fpn", "-p", pids.join(",")])
    return new Map(Array.from(text.matchAll(/^p(\d+)\n(?:f.*\n)?n(.*)$/gm), ([, pid, cwd]) => [pid, cwd]))
  }

  const processes: Observer["processes"] = (only) => {
    const selection = only === undefined ? ["-x"] : ["-p", String(only)]
    const plain = rows(["-ww", ...selection])
    const whole = new Map(rows(["-wwE", ...selection]).map(([pid, , , ...words]) => [pid, words]))
    let known: ReturnType<typeof folders> | undefined
    return plain.map(([pid = "", parent, state = "", ...args]): Observed => {
      const isGone = state.startsWith("Z") || !whole.has(pid)
      return {
        pid: Number(pid),
        parent: Number(parent),
        state: isGone ? "gone" : state.startsWith("T") ? "stopped" : "running",
        args: isGone ? [] : args,
        env: whole.get(pid)?.slice(args.length) ?? [],
        get cwd() {
          return (known ??= folders(plain.map(([pid = ""]) => pid))).get(pid)
        },
      }
    })
  }

  return { processes, hidesEnvironments: true, openFiles: () => readdirSync("/dev/fd").length }
}
