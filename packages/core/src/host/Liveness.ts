/** Which of the store's hosts are alive. */
import { connect } from "node:net"
import * as Effect from "effect/Effect"
import type { Attempt } from "../model/TorporError.ts"
import type { ProcessTable } from "../process/ProcessTable.ts"
import { hasCode } from "../process/System.ts"
import type { HostRecord, Store } from "../store/Store.ts"

export type Whereabouts = Pick<HostRecord, "bootId" | "pid" | "start" | "socket">

/** Whether a process listens there, even a frozen one. Only a refusal or a missing socket shows that none does. */
const isListening = (path: string): Effect.Effect<boolean> =>
  Effect.callback((resume) => {
    const socket = connect({ path }, () => (socket.destroy(), resume(Effect.succeed(true))))
    socket.on("error", (error) => resume(Effect.succeed(!hasCode(error, "ECONNREFUSED", "ENOENT", "ENOTSOCK"))))
  })

/**
 * A host is dead by boot id, pid and start time. One that cannot be looked up counts as alive. A pid from another boot
 * or container says nothing here, but such a host's socket does.
 */
export const isAlive = (table: ProcessTable["Service"], host: Whereabouts): Effect.Effect<boolean> =>
  host.bootId === table.bootId
    ? Effect.match(table.find(host.pid), { onSuccess: (found) => found?.start === host.start, onFailure: () => true })
    : host.socket === null
      ? Effect.succeed(false)
      : isListening(host.socket)

export const liveHosts = (
  store: Store["Service"],
  table: ProcessTable["Service"],
): Attempt<ReadonlyArray<HostRecord>> =>
  Effect.flatMap(store.hosts, (hosts) => Effect.filter(hosts, (host) => isAlive(table, host)))
