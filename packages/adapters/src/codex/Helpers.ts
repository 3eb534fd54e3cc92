/**
 * Codex starts its MCP servers and its script runner each in a process group of its own, and some only during a turn.
 * They would pass for jobs, and keep the thread loaded for good.
 */
import * as Effect from "effect/Effect"
import { members } from "@torpor/core/process/Lineage"
import type { Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import { isRunner } from "./Scripts.ts"

/**
 * Declares those children of Codex to be helpers, with their groups. An MCP server is known by its lack of the marker,
 * since Codex gives it an environment of its own. A command can shed the marker too, so none may be running.
 */
export const claim: (tree: ProcessTree, runsCommand: () => boolean) => Effect.Effect<void> = Effect.fnUntraced(
  function* (tree: ProcessTree, runsCommand: () => boolean) {
    const ranCommand = runsCommand()
    const census = yield* tree.census
    const all = members(census)
    const codex = new Set(all.filter(({ group }) => group === tree.lineage().group).map(({ pid }) => pid))
    const isServer = ({ marker, isBare }: Process) => marker === null && !isBare && !ranCommand && !runsCommand()
    const isHelper = (process: Process) => codex.has(process.parent) && (isRunner(process) || isServer(process))
    const leaders = new Set(all.filter(isHelper).map(({ pid }) => pid))
    const late = census.jobs.filter(({ group }) => leaders.has(group))
    if (late.length > 0) tree.ownHelpers(late)
  },
  // Where processes cannot be read, the host's own look fails too, and the verdict is `unknown`.
  Effect.catch(() => Effect.void),
)
