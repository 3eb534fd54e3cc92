/** A shell profile or a hook may start a daemon at every wake. Such a thread stays loaded, so that they do not pile up. */
import * as Effect from "effect/Effect"
import type { Lineage } from "../model/Lineage.ts"
import * as Census from "./Census.ts"
import type { Process, ProcessError, ProcessTable } from "./ProcessTable.ts"
import { describe } from "./ProcessTree.ts"
import type { Finding } from "../model/Blocker.ts"

/** Their children say nothing: two different services may both run `sleep`. */
const withoutChildren = (processes: ReadonlyArray<Process>) =>
  processes.filter(({ parent }) => !processes.some(({ pid }) => pid === parent))

/** Finds the detached processes of this connection whose very command an earlier one has left running too. */
export const find: (
  table: ProcessTable["Service"],
  detached: ReadonlyArray<Process>,
  leftovers: ReadonlyArray<Lineage>,
) => Effect.Effect<ReadonlyArray<Finding>, ProcessError> = Effect.fnUntraced(function* (table, detached, leftovers) {
  if (detached.length === 0 || leftovers.length === 0) return []
  const snapshot = yield* table.snapshot(Math.min(...leftovers.map(({ since }) => since)), leftovers)
  const earlier = leftovers.flatMap((lineage) => withoutChildren(Census.take(lineage, snapshot).detached))
  const commands = new Set(earlier.map(snapshot.commandOf))
  const again = withoutChildren(detached).filter((process) => commands.has(snapshot.commandOf(process)))
  if (again.length === 0) return []
  return [{ kind: "pile-up", detail: `each wake starts ${describe(again)} again, and the earlier ones still run` }]
})
