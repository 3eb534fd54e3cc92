/** Starts an agent that is a Node program sooner: with the compile cache, and in one process where its launcher has more. */
import { totalmem } from "node:os"
import { getHeapStatistics } from "node:v8"
import * as Option from "effect/Option"
import type { Env } from "@torpor/core/model/Thread"
import * as Program from "../files/Program.ts"
import * as Tail from "../files/Tail.ts"

export interface Start {
  readonly command: ReadonlyArray<string>
  readonly env: Env
  readonly cwd: string
}

/** A flag, since the variable `NODE_COMPILE_CACHE` would reach every Node program that the agent's tools run. */
const COMPILE_CACHE = `--import=data:text/javascript,import m from "node:module";m.enableCompileCache?.()`

const SHEBANG = "#!/usr/bin/env node\n"

const readShebang = Option.liftThrowable((program: string) => Tail.of(program, SHEBANG.length).toString())

/** The command's file and the folder of the npm package `name`, if it is that package's launcher and runs the `node` on PATH. */
export const launcherOf = (
  { command, env, cwd }: Start,
  name: string,
): { root: string; program: string } | undefined => {
  const program = Program.locate(command[0] ?? "", env, cwd)
  if (program === undefined || !Option.contains(readShebang(program), SHEBANG)) return undefined
  const root = Program.packageOf(program, name)
  return root === undefined ? undefined : { root, program }
}

/** For a package whose command is the program itself. */
export const cached = (start: Start, name: string): Start => {
  const found = launcherOf(start, name)
  return found ? { ...start, command: ["node", COMPILE_CACHE, found.program, ...start.command.slice(1)] } : start
}

/** Runs a script in place of the launcher. As the launchers do, it lets the heap grow to half of the machine's memory. */
export const node = (start: Start, flags: ReadonlyArray<string>, script: string, env: Start["env"]): Start => {
  const half = Math.floor(totalmem() / 2 ** 21)
  const heap = half > getHeapStatistics().heap_size_limit / 2 ** 20 ? [`--max-old-space-size=${half}`] : []
  return {
    command: ["node", ...flags, ...heap, COMPILE_CACHE, script, ...start.command.slice(1)],
    env: { ...start.env, ...env },
    cwd: start.cwd,
  }
}
