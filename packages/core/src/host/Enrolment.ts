import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { ProcessTable } from "../process/ProcessTable.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import { type HostRecord, Store } from "../store/Store.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import { isAlive, liveHosts } from "./Liveness.ts"

/** A host's row in the store. A thread whose owner has none, or a dead one, is anyone's to claim. */
export interface Enrolment {
  readonly id: string
  /** Records a tree that belongs to no one thread, so that `ps` shows it. Call it again when its agent has started. */
  readonly record: (tree: ProcessTree.ProcessTree) => Attempt<void>
}

/** Enrols a host until the Scope closes. Of two daemons that start at once, one fails here. */
export const make: (
  fields: Pick<HostRecord, "kind" | "socket">,
) => Attempt<Enrolment, Store | ProcessTable | Scope.Scope> = Effect.fnUntraced(function* (fields) {
  const store = yield* Store
  const table = yield* ProcessTable
  const record: HostRecord = { id: randomUUID(), bootId: table.bootId, ...table.self, ...fields, lineages: [] }

  /** A row stays for as long as it accounts for a process. */
  const retire = Effect.fnUntraced(function* (host: HostRecord) {
    const lineages = yield* ProcessTree.stillRunning(table, host.lineages)
    if (lineages.length === 0) yield* store.removeHost(host.id)
    else yield* store.saveHost({ ...host, kind: "embedded", bootId: "", socket: null, lineages })
  })
  for (const host of yield* store.hosts) if (!(yield* isAlive(table, host))) yield* retire(host)

  const trees = new Set<ProcessTree.ProcessTree>()
  const current = (): HostRecord => ({ ...record, lineages: [...trees].map((tree) => tree.lineage()) })
  const enrol = Effect.gen(function* () {
    if (yield* store.addHost(record)) return
    const daemon = (yield* liveHosts(store, table)).find(({ kind }) => kind === "daemon")
    const detail = `A daemon is already running${daemon ? `, with pid ${daemon.pid}` : ""}. \`torpor stop\` ends it.`
    return yield* TorporError.make({ _tag: "Unavailable", detail, taken: true })
  })
  yield* Effect.acquireRelease(enrol, () => Effect.ignore(retire(current()), { log: "Debug" }))

  return {
    id: record.id,
    record: Effect.fnUntraced(function* (tree) {
      for (const old of trees) {
        if (old !== tree && old.lineage().agents.length > 0 && !(yield* old.isRunning)) trees.delete(old)
      }
      trees.add(tree)
      yield* store.saveHost(current())
    }),
  }
})
