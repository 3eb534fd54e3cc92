/** What an adapter may do with a process that is not its own agent. */
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { constFalse, constTrue, constVoid } from "effect/Function"
import * as Option from "effect/Option"
import { parseStat } from "./Linux.ts"
import type { ProcessTree } from "./ProcessTree.ts"

const exists = Option.liftThrowable((pid: number) => process.kill(pid, 0))
const readStat = Option.liftThrowable((pid: number) => parseStat(readFileSync(`/proc/${pid}/stat`, "utf8")))

/** On Linux, `start` tells a process from a later one with its pid. Elsewhere any of the user's with that pid counts. */
export const isAlive = (pid: number, start?: number): boolean => {
  if (process.platform !== "linux") return pid > 0 && Option.isSome(exists(pid))
  const found = Option.getOrUndefined(readStat(pid))
  return found !== undefined && (start === undefined || found.start === start)
}

/** By `ps`, whether the process with that pid started after that time, in epoch milliseconds. In doubt, it did not. */
export const startedAfter = (pid: number, time: number): boolean => {
  const env = { LC_ALL: "C", TZ: "UTC0" }
  const { stdout } = spawnSync("/bin/ps", ["-o", "lstart=", "-p", String(pid)], {
    env,
    encoding: "utf8",
    timeout: 5000,
  })
  return Date.parse(`${stdout} UTC`) > time
}

export interface Script {
  /** Waits for its first output. False if it ends without any. */
  readonly isReady: Effect.Effect<boolean>
  readonly isListening: () => boolean
  readonly writeLine: (line: string) => void
  readonly closeInput: Effect.Effect<void>
}

/** Starts a shell script that counts among the tree's processes. It must exit when its input ends. */
export const startScript = (script: string, args: ReadonlyArray<string>, tree: ProcessTree): Script => {
  const shell = spawn("/bin/sh", ["-c", script, ...args], {
    env: { PATH: "/usr/bin:/bin", ...tree.env },
    stdio: ["pipe", "pipe", "ignore"],
    detached: true,
  })
  shell.stdin.on("error", constVoid)
  const ready = Promise.race([once(shell.stdout, "data").then(constTrue), once(shell, "close").then(constFalse)])
  const isReady = ready.catch(constFalse)
  return {
    isReady: Effect.promise(() => isReady),
    isListening: () => shell.stdin.writable,
    writeLine: (line) => void shell.stdin.write(`${line}\n`),
    closeInput: Effect.sync(() => void shell.stdin.end()),
  }
}
