/** What a twin has left in its sandbox, read from the disk and the process table. */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { HOOK_LOG } from "../Furnishing.ts"
import type { Sandbox } from "../Sandbox.ts"
import * as Witness from "../Witness.ts"
import type { Fact } from "./Facts.ts"

const walk = (root: string, folder: string): ReadonlyArray<Fact> =>
  readdirSync(join(root, folder))
    .filter((name) => name !== ".git")
    .sort()
    .flatMap((name) => {
      const path = join(folder, name)
      const stats = statSync(join(root, path))
      const mode = { where: `file ${path}`, text: `mode ${stats.mode.toString(8)}` }
      return stats.isDirectory()
        ? [mode, ...walk(root, path)]
        : [mode, { ...mode, text: readFileSync(join(root, path), "utf8") }]
    })

/** The workspace's files and branches, and what the hooks have logged. */
export const files = ({ cwd, home }: Sandbox): ReadonlyArray<Fact> => {
  const log = join(home, HOOK_LOG)
  return [
    ...walk(cwd, ""),
    ...walk(cwd, ".git/refs/heads"),
    { where: HOOK_LOG, text: existsSync(log) ? readFileSync(log, "utf8") : "" },
  ]
}

/** The command line of each process that runs in the sandbox, sorted. */
export const commands = (sandbox: Sandbox): Effect.Effect<ReadonlyArray<string>> =>
  Effect.map(Witness.processes(sandbox), (all) =>
    all
      .map(({ args }) => args.join(" "))
      .filter(Boolean)
      .sort(),
  )
