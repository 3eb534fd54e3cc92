/**
 * An editor ends its host with SIGKILL. That is its ordinary way to quit, and no reason for a quarantine. The thread gets its
 * receipt from the next host, once its agent has gone too. Until then, the process table says how far it is.
 */
import * as Effect from "effect/Effect"
import type { Blocker } from "../model/Blocker.ts"
import type { Thread } from "../model/Thread.ts"
import { type Census, nobody } from "../process/Census.ts"
import type { Process, ProcessTable } from "../process/ProcessTable.ts"
import * as ProcessTree from "../process/ProcessTree.ts"

/** What still runs of an editor's thread whose host is dead. It gives nothing for another thread, or where nobody can see. */
export const remains = (table: ProcessTable["Service"], thread: Thread): Effect.Effect<Census | undefined> => {
  const { editorId, state, quarantine, lineage } = thread
  if (editorId === null || state === "unloaded" || quarantine !== null) return Effect.undefined
  if (lineage === null) return Effect.succeed(nobody)
  return Effect.orElseSucceed(ProcessTree.inherit(table, lineage).census, () => undefined)
}

export const blockers = ({ activeAt }: Thread, survivors: ReadonlyArray<Process>): ReadonlyArray<Blocker> => {
  const detail = `its editor has gone, and it still runs ${ProcessTree.describe(survivors)}`
  return survivors.length === 0 ? [] : [{ kind: "exiting", detail, since: activeAt }]
}
