/** Starts an agent that is a Node program sooner: with the compile cache, and in one process where its launcher has more. */
import { totalmem } from "node:os"
import { getHeapStatistics } from "node:v8"
import * as Effect from "effect/Effect"
import * as Program from "../wire/Program.ts"
import type { Start } from "./Profile.ts"

/** The folder of the npm package `name`, if the command is that package's own launcher. */
export const packageOf = ({ command: [file = ""], env, cwd }: Start, name: string): Effect.Effect<string | undefined> =>
  Effect.flatMap(Program.locate(file, env, cwd), (program) =>
    program === undefined ? Effect.undefined : Program.packageOf(program, name),
  )

/** A flag, since the variable `NODE_COMPILE_CACHE` would reach every Node program that the agent's tools run. */
const COMPILE_CACHE = `--import=data:text/javascript,import m from "node:module";m.enableCompileCache?.()`

/** For a package whose command is the program itself. */
export const cached =
  (name: string) =>
  (start: Start): Effect.Effect<Start> =>
    Effect.gen(function* () {
      const [file = "", ...args] = start.command
      const program = yield* Program.locate(file, start.env, start.cwd)
      if (!program?.endsWith(".js") || (yield* Program.packageOf(program, name)) === undefined) return start
      return { ...start, command: ["node", COMPILE_CACHE, program, ...args] }
    })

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
