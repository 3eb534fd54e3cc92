/**
 * Codex starts each MCP server in a process group of its own, and does not wait for it. One that starts after the first
 * turn has begun would pass for a job, and keep the thread loaded for good.
 */
import * as Effect from "effect/Effect"
import { members } from "@torpor/core/process/Lineage"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"

/**
 * Declares the MCP servers to be helpers, with their groups. They are the children of Codex that lack the marker, since
 * it gives them an environment of their own. A command can shed the marker too, so nothing is declared while one runs.
 */
export const claim: (tree: ProcessTree, runsCommand: () => boolean) => Effect.Effect<void> = Effect.fnUntraced(
  function* (tree: ProcessTree, runsCommand: () => boolean) {
    if (runsCommand()) return
    const census = yield* tree.census
    if (runsCommand()) return
    const all = members(census)
    const codex = new Set(all.filter(({ group }) => group === tree.lineage().group).map(({ pid }) => pid))
    const servers = new Set(all.filter(({ parent, marker }) => codex.has(parent) && marker === null).map((_) => _.pid))
    const late = census.jobs.filter(({ group }) => servers.has(group))
    if (late.length > 0) tree.ownHelpers(late)
  },
  // Where processes cannot be read, the host's own look fails too, and the verdict is `unknown`.
  Effect.catch(() => Effect.void),
)
