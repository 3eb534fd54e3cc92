import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { HostKind } from "../model/View.ts"
import { Lineage, ProcessId } from "../model/Lineage.ts"
import { type Event, TurnState } from "../model/Event.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { Thread, ThreadId } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"

export const HostRecord = Schema.Struct({
  id: Schema.String,
  kind: HostKind,
  bootId: Schema.String,
  ...ProcessId.fields,
  socket: Schema.NullOr(Schema.String),
  /** Processes that the host owns for no one thread. */
  lineages: Schema.Array(Lineage),
})
export type HostRecord = typeof HostRecord.Type

/** A row of the turn ledger. It is derived from the events, in the commit that stores them. */
export const Turn = Schema.Struct({
  id: Schema.String,
  /** The event that began it. */
  seq: Schema.Int,
  state: TurnState,
  /** Whether it failed before the agent saw it. */
  resendable: Schema.Boolean,
})
export type Turn = typeof Turn.Type

/** What a list of threads leaves out. These columns are most of a row, and a list may be of very many. */
export const unlisted = ["checkpoint", "identity", "lineage", "leftovers", "offered", "reliance"] as const
export type Listed = Omit<Thread, (typeof unlisted)[number]>

export interface Commit {
  /** The row as the writer last stored it. If it has another owner or generation by now, nothing is written. */
  readonly fence: Thread
  readonly thread: Thread
  readonly events: ReadonlyArray<Event>
  readonly receipts: ReadonlyArray<Receipt>
}

/** What all of a user's hosts share. Each write is one durable transaction. */
export class Store extends Context.Service<
  Store,
  {
    /** Returns false if the name, or the folder's place for that agent, is taken. */
    readonly create: (thread: Thread) => Attempt<boolean>
    /** The thread with that id, name, editor's id or native session id, or else up to two whose ids begin with it. */
    readonly find: (ref: string) => Attempt<ReadonlyArray<Thread>>
    /** A folder's threads, the latest first. */
    readonly ofFolder: (cwd: string) => Attempt<ReadonlyArray<Thread>>
    /** Loaded threads first, then the latest first. */
    readonly list: (page: { readonly limit: number; readonly offset: number }) => Attempt<ReadonlyArray<Listed>>
    /** Those with an owner, a connection, or jobs left running. */
    readonly inUse: Attempt<ReadonlyArray<Thread>>
    /** An agent's threads that an editor knows by another id than the agent does. */
    readonly moved: (agent: string) => Attempt<ReadonlyArray<Thread>>
    /** The threads that an editor opened, that have no native history, and that nobody holds. */
    readonly unused: Attempt<ReadonlyArray<Thread>>
    readonly count: Attempt<number>
    /** Takes the thread if its owner is still `from`, and returns it as it then is. */
    readonly claim: (id: ThreadId, from: string | null, to: string) => Attempt<Thread | undefined>
    readonly commit: (commit: Commit) => Attempt<void>
    /** Deletes the thread, and erases its text from the files as far as can be done at once. */
    readonly remove: (id: ThreadId, fence: Commit["fence"]) => Attempt<void>
    /** Does the erasing that `remove` had to put off, in a large store or one that was being read. It may be slow. */
    readonly finishErasing: Effect.Effect<void>

    readonly turn: (id: ThreadId, turn: string) => Attempt<Turn | undefined>
    /** The turns that are queued or submitted, in order. */
    readonly openTurns: (id: ThreadId) => Attempt<ReadonlyArray<Turn>>
    /** How many messages wait to be sent, for each thread that has any. */
    readonly queued: Attempt<ReadonlyMap<string, number>>
    /** The sequence number after which the last `turns` turns begin. With 0, that of the last event. */
    readonly cursor: (id: ThreadId, turns: number) => Attempt<number>
    /** About `bytes` of the events that follow, and at least one if there is any. */
    readonly events: (id: ThreadId, after: number, bytes: number) => Attempt<ReadonlyArray<Event>>
    readonly receipts: (id: ThreadId) => Attempt<ReadonlyArray<Receipt>>

    readonly hosts: Attempt<ReadonlyArray<HostRecord>>
    readonly saveHost: (host: HostRecord) => Attempt<void>
    /** Registers the host unless another daemon is, and returns whether it did. */
    readonly addHost: (host: HostRecord) => Attempt<boolean>
    readonly removeHost: (id: string) => Attempt<void>
    /** Gives back the memory of its caches. */
    readonly shrink: Attempt<void>
  }
>()("torpor/Store") {}
