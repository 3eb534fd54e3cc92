/**
 * Later models call their tools from scripts, and a script may outlive its turn. No method or notification of Codex
 * shows one. Its runner does, with a thread for each script, and so does the rollout, though not a script's own end.
 */
import * as Effect from "effect/Effect"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { members } from "@torpor/core/process/Census"
import type { Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Handles from "./Handles.ts"
import * as Rollout from "./Rollout.ts"
import { readThreads } from "./Servers.ts"

/** How `codex-code-mode-host` and each of its script threads are named, as far as the system keeps a name. */
const NAME = "codex-code-mode"

export const isRunner = ({ name }: Process): boolean => name.startsWith(NAME)

/** The runner's first thread has the name too. */
const runsScript = (runner: Process) =>
  Effect.map(readThreads(runner, "comm"), (names) => names.filter((name) => name.startsWith(NAME)).length > 1)

const timeOf = (line: Buffer) => Date.parse(/"timestamp":"(.+?)"/.exec(line.toString("utf8", 0, 100))?.[1] ?? "")

/** The scripts that were left running since that time, and that no later `wait` of the model saw end. */
export const leftRunning = (rollout: string, since: number): Effect.Effect<ReadonlyArray<string>, AdapterError> =>
  Rollout.fromEnd(rollout, (lines) => {
    const steps: Array<string> = []
    for (const { line } of lines) {
      if (timeOf(line) < since) break
      if (line.includes('"Script ') || line.includes('"wait"')) steps.push(line.toString())
    }
    const handles = Handles.make(() => {})
    steps.toReversed().forEach(handles.onLine)
    return handles.scripts()
  })

// No job stands behind it, so it has a timer's ways out: wait, ask the agent, or force.
const running: Finding = { kind: "timer", detail: "a script of Codex's exec tool is still running" }
const unseen: Finding = { kind: "unknown", detail: "Codex left a script running, and has not seen it end" }

/**
 * Finds the scripts in a tree. Where threads cannot be read, it goes by the `rollouts` of the tree's sessions, from
 * `since`, the epoch milliseconds at which Codex was started.
 */
export const probe: (
  tree: ProcessTree,
  rollouts: ReadonlyArray<string>,
  since: number,
) => Effect.Effect<ReadonlyArray<Finding>, AdapterError> = Effect.fnUntraced(function* (tree, rollouts, since) {
  const census = yield* Effect.mapError(tree.census, ({ message }) => new AdapterError({ kind: "agent", message }))
  const byRollouts = Effect.forEach(rollouts, (path) => leftRunning(path, since)).pipe(
    Effect.map((cells) => (cells.flat().length > 0 ? [unseen] : [])),
  )
  return yield* Effect.forEach(members(census).filter(isRunner), runsScript).pipe(
    Effect.map((busy) => (busy.includes(true) ? [running] : [])),
    Effect.catch(() => byRollouts),
  )
})
