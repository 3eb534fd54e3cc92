/** Questions to the store that hosts and readers both ask. */
import { connect } from "node:net"
import * as Effect from "effect/Effect"
import type { ProcessTable } from "../process/ProcessTable.ts"
import { hasCode } from "../process/System.ts"
import type { HostRecord, Store, Turn } from "../store/Store.ts"
import type { Message } from "../model/Event.ts"
import type { Thread, ThreadId } from "../model/Thread.ts"
import * as TorporError from "../model/TorporError.ts"

/** The thread with that name, that id, or an id that begins so. */
export const find = (store: Store["Service"], ref: string): Effect.Effect<Thread, TorporError.TorporError> =>
  Effect.flatMap(store.find(ref), ([thread, other]) => {
    if (thread === undefined) return TorporError.make({ _tag: "NoSuchThread", thread: ref })
    if (other === undefined) return Effect.succeed(thread)
    return TorporError.invalid(`"${ref}" begins several ids, such as ${thread.id} and ${other.id}. Give more of it.`)
  })

export const messageOf = (
  store: Store["Service"],
  id: ThreadId,
  turn: Turn,
): Effect.Effect<Message, TorporError.TorporError> =>
  Effect.flatMap(store.events(id, turn.seq - 1, 0), ([event]) =>
    event?.type === "message"
      ? Effect.succeed(event)
      : TorporError.invalid(`"${turn.id}" is the id of a turn that the agent began. Use another message id.`),
  )

export type Whereabouts = Pick<HostRecord, "bootId" | "pid" | "start" | "socket">

/** Whether a process listens there, even a frozen one. Only a refusal or a missing socket shows that none does. */
const isListening = (path: string): Effect.Effect<boolean> =>
  Effect.callback((resume) => {
    const socket = connect({ path }, () => (socket.destroy(), resume(Effect.succeed(true))))
    socket.on("error", (error) => resume(Effect.succeed(!hasCode(error, "ECONNREFUSED", "ENOENT"))))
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
): Effect.Effect<ReadonlyArray<HostRecord>, TorporError.TorporError> =>
  Effect.flatMap(store.hosts, (hosts) => Effect.filter(hosts, (host) => isAlive(table, host)))
