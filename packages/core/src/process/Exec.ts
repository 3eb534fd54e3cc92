/** Replaces this process with another program, which keeps its pid and its stdio. Windows cannot do that. */
import { createRequire } from "node:module"
import * as Option from "effect/Option"
import type * as Koffi from "koffi"
import type { Env } from "../model/Thread.ts"

/** `file` is a path, and `args` begins with the program's own name. No finalizer runs, and a failure may end the process. */
export type Exec = (file: string, args: ReadonlyArray<string>, env: Env) => never

const F_SETFD = 2

/** Node has `execve` from 22.15 on. Before that, it is called in the C library. */
const throughKoffi = (): Exec => {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi")
  const libc = koffi.load(null)
  const fcntl = libc.func("int fcntl(int descriptor, int command, ...)")
  const execve = libc.func("int execve(const char *file, const char **args, const char **env)")
  return (file, args, env) => {
    // Node has marked its stdio to be closed by an exec.
    for (const descriptor of [0, 1, 2]) fcntl(descriptor, F_SETFD, "int", 0)
    execve(file, [...args, null], [...Object.entries(env).map(([name, value]) => `${name}=${value}`), null])
    throw new Error(`${file} did not start: error ${koffi.errno()}`)
  }
}

/** The way to do it here, if there is one. */
export const find = (): Exec | undefined => {
  if (process.platform === "win32") return undefined
  const execve = process.execve?.bind(process)
  // The call through koffi has been run on Linux only.
  if (execve !== undefined || process.platform !== "linux") return execve
  return Option.getOrUndefined(Option.liftThrowable(throughKoffi)())
}
