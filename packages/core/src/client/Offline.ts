/** What a client learns from the store and the process table, with no host's help. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { isAlive, liveHosts, type Whereabouts } from "../host/Liveness.ts"
import { find } from "../store/Lookup.ts"
import * as Reader from "../host/Reader.ts"
import * as Platform from "../process/Platform.ts"
import { ProcessTable } from "../process/ProcessTable.ts"
import * as SqlStore from "../store/SqlStore.ts"
import { type HostRecord, Store } from "../store/Store.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"

/** A thread that must exist, or the name of one that may not yet. */
export type Ref = { readonly thread: string } | { readonly name: string | undefined }

export interface Offline extends Reader.Reader {
  readonly hosts: Attempt<ReadonlyArray<HostRecord>>
  readonly daemon: Attempt<HostRecord | undefined>
  readonly isAlive: (host: Whereabouts) => Effect.Effect<boolean>
  /** What the store would say of the host with that pid. */
  readonly recordOf: (pid: number, socket: string) => Effect.Effect<Whereabouts | undefined>
  /** The socket of the thread's live owner, or else of the daemon, if there is either. */
  readonly locate: (ref: Ref) => Attempt<string | undefined>
}

export const make: (storeFile: string) => Attempt<Offline, Scope.Scope> = Effect.fnUntraced(function* (storeFile) {
  const services = yield* Layer.build(Layer.fresh(Layer.merge(SqlStore.layer(storeFile), Platform.layer)))
  const store = Context.get(services, Store)
  const table = Context.get(services, ProcessTable)
  const hosts = liveHosts(store, table)
  const daemon = Effect.map(hosts, (all) => all.find(({ kind }) => kind === "daemon"))

  return {
    ...Reader.make(store, table),
    hosts,
    daemon,
    isAlive: (host) => isAlive(table, host),
    recordOf: (pid, socket) =>
      Effect.match(table.find(pid), {
        onSuccess: (found) => found && { ...found, bootId: table.bootId, socket },
        onFailure: () => undefined,
      }),
    locate: Effect.fnUntraced(function* (ref) {
      const [thread] = "thread" in ref ? [yield* find(store, ref.thread)] : ref.name ? yield* store.find(ref.name) : []
      const owner = (yield* hosts).find(({ id }) => id === thread?.owner)
      if (thread === undefined || owner === undefined) return (yield* daemon)?.socket ?? undefined
      const { pid: hostPid, socket } = owner
      return socket ?? (yield* TorporError.make({ _tag: "Elsewhere", thread: thread.name, hostPid, socket }))
    }),
  }
})
