/** Everything that only reads. It needs the store and the process table, and no host: it cannot wake a thread. */
import type { EventEmitter } from "node:events"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Struct from "effect/Struct"
import type { Blocker } from "../model/Blocker.ts"
import type { Lineage } from "../model/Lineage.ts"
import * as Census from "../process/Census.ts"
import type { Process, ProcessTable } from "../process/ProcessTable.ts"
import type { Api, Result } from "../protocol/Protocol.ts"
import * as Remote from "../protocol/Remote.ts"
import type { HostRecord, Listed, Store } from "../store/Store.ts"
import { settingNames, type Thread, type ThreadId } from "../model/Thread.ts"
import { find } from "../store/Lookup.ts"
import type { Actor } from "../thread/Actor.ts"
import * as AfterQuit from "./AfterQuit.ts"
import { liveHosts } from "./Liveness.ts"
import { type Inspection, shownFields, type ThreadView } from "../model/View.ts"

export type Reader = Pick<Api, "read" | "get" | "list" | "receipts">

/** What a reader inside a host knows beyond the store. */
export interface Local {
  readonly hostId: string
  readonly inspect: Api["inspect"]
  readonly actors: ReadonlyMap<string, Actor>
  /** Emits the id of a thread that may have new events. Each reader then fetches its own. */
  readonly news: EventEmitter
}

const PAGE_BYTES = 1024 * 1024
const WAIT_MS = 30_000
const INSPECT_TIMEOUT_MS = 7000
/** How often a follower looks at the store for a thread that another process may write to. */
const POLL_MS = 200

const roles = [
  ["agents", "agent"],
  ["helpers", "helper"],
  ["jobs", "job"],
  ["detached", "detached"],
] as const

export const make = (store: Store["Service"], table: ProcessTable["Service"], local?: Local): Reader => {
  const inspect = (
    host: HostRecord,
    threads: ReadonlyArray<ThreadId>,
  ): Effect.Effect<Result<"inspect"> | undefined> => {
    if (host.id === local?.hostId) return Effect.orElseSucceed(local.inspect({ threads }), () => undefined)
    if (host.socket === null) return Effect.undefined
    return Effect.flatMap(Remote.connect(host.socket), (api) => api.inspect({ threads })).pipe(
      Effect.scoped,
      Effect.timeout(INSPECT_TIMEOUT_MS),
      Effect.orElseSucceed(() => undefined),
    )
  }

  /** The live processes of each thread, and of the hosts themselves, from one look at the process table. */
  const survey = Effect.fnUntraced(function* (threads: ReadonlyArray<Thread>, hosts: ReadonlyArray<HostRecord>) {
    const lineagesOf = ({ lineage, leftovers }: Thread) => (lineage === null ? leftovers : [lineage, ...leftovers])
    const hostLineages = hosts.flatMap(({ lineages }) => lineages)
    const here = [...threads.flatMap(lineagesOf), ...hostLineages].filter(({ bootId }) => bootId === table.bootId)
    const since = here.reduce((min, lineage) => Math.min(min, lineage.since), Infinity)
    const snapshot =
      since === Infinity ? undefined : yield* Effect.orElseSucceed(table.snapshot(since, here), () => undefined)

    const sharers = new Map<Process, number>()
    const processesOf = (lineages: ReadonlyArray<Lineage>) =>
      lineages.flatMap((lineage) => {
        if (snapshot === undefined) return []
        const census = Census.take(lineage, snapshot)
        return roles.flatMap(([key, role]) => census[key].map((process) => ({ process, role })))
      })
    const owned = new Map(threads.map((thread) => [thread.id, processesOf(lineagesOf(thread))]))
    for (const { process } of [...owned.values()].flat()) sharers.set(process, (sharers.get(process) ?? 0) + 1)
    const all = new Set([...sharers.keys(), ...processesOf(hostLineages).map(({ process }) => process)])

    const weigh = (process: Process) => Effect.map(table.memory(process), (_) => [process, _.proportional] as const)
    const memory = new Map(yield* Effect.forEach(all, weigh, { concurrency: 256 }))
    return {
      totals: { processes: all.size, memoryBytes: [...memory.values()].reduce((a, b) => a + b, 0) },
      of: (id: ThreadId): ThreadView["processes"] =>
        (owned.get(id) ?? []).map(({ process, role }) => ({
          pid: process.pid,
          name: process.name,
          role,
          memoryBytes: Math.round((memory.get(process) ?? 0) / (sharers.get(process) ?? 1)),
        })),
    }
  })

  /** What the store alone can say of a thread whose owner is absent, silent or dead. */
  const unattended = (
    thread: Listed,
    owner: HostRecord | undefined,
    exiting: ReadonlyArray<Blocker> | undefined,
    queued = 0,
  ): Inspection => {
    const { state, quarantine, activeAt: since } = thread
    const blockers: Array<Blocker> = []
    if (quarantine !== null) blockers.push({ kind: "quarantine", detail: quarantine.detail, since: quarantine.since })
    else if (exiting !== undefined) blockers.push(...exiting)
    else if (state !== "unloaded") {
      blockers.push(
        owner === undefined
          ? { kind: "quarantine", detail: "its host died, and no crash receipt has been written yet", since }
          : { kind: "unknown", detail: `its host (pid ${owner.pid}) cannot be asked`, since },
      )
    }
    if (queued > 0) blockers.push({ kind: "queued", detail: `${queued} message(s) wait to be sent`, since })
    return { blockers, requests: [], candidate: null }
  }

  /** The threads that an editor had loaded when it quit, each with what keeps it from being unloaded. */
  const afterQuit = Effect.fnUntraced(function* (threads: ReadonlyArray<Thread>, hosts: ReadonlyArray<HostRecord>) {
    const found = new Map<ThreadId, ReadonlyArray<Blocker>>()
    for (const thread of threads) {
      const remains = hosts.some(({ id }) => id === thread.owner) ? undefined : yield* AfterQuit.remains(table, thread)
      if (remains) found.set(thread.id, AfterQuit.blockers(thread, [...remains.agents, ...remains.helpers]))
    }
    return found
  })

  /** `inUse` is every thread that may share a process with those that are shown. */
  const view = Effect.fnUntraced(function* (
    shown: ReadonlyArray<Listed>,
    inUse: ReadonlyArray<Thread>,
    allHosts: boolean,
  ) {
    const hosts = yield* liveHosts(store, table)
    const exiting = yield* afterQuit(inUse, hosts)
    const stateOf = ({ id, state, owner }: Listed): ThreadView["state"] => {
      if (state === "unloaded" || hosts.some((host) => host.id === owner)) return state
      const blockers = exiting.get(id)
      if (blockers === undefined) return "quarantined"
      return blockers.length > 0 ? "unloading" : "unloaded"
    }
    const asked = hosts.flatMap((host) => {
      const ids = shown.filter(({ owner }) => owner === host.id).map(({ id }) => id)
      return allHosts || ids.length > 0 ? [inspect(host, ids)] : []
    })
    const [answers, processes] = yield* Effect.all(
      [Effect.all(asked, { concurrency: "unbounded" }), survey(inUse, allHosts ? yield* store.hosts : [])],
      { concurrency: 2 },
    )
    const inspections = new Map(answers.flatMap((answer) => Object.entries(answer?.threads ?? {})))
    const queued = yield* store.queued

    const threads = shown.map((thread): ThreadView => {
      const owner = hosts.find(({ id }) => id === thread.owner)
      const own = processes.of(thread.id)
      return {
        ...Struct.pick(thread, shownFields),
        ...(inspections.get(thread.id) ?? unattended(thread, owner, exiting.get(thread.id), queued.get(thread.id))),
        state: stateOf(thread),
        hostPid: owner?.pid ?? null,
        hostKind: owner?.kind ?? null,
        pids: own.map(({ pid }) => pid),
        processes: own,
        memoryBytes: own.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0),
        unverified: settingNames.filter((name) => name in thread.requested && !(name in thread.accepted)),
      }
    })
    const totals = { connections: inUse.filter((thread) => stateOf(thread) !== "unloaded").length, ...processes.totals }
    return { threads, hosts: answers.flatMap((answer) => (answer ? [answer.host] : [])), totals }
  })

  const page = Effect.fnUntraced(function* (id: ThreadId, after: number, isFollowing: boolean) {
    const actor = local?.actors.get(id)
    const unsaved = actor?.unsavedEvents(after)
    if (unsaved !== undefined) return unsaved
    if (actor !== undefined) yield* actor.hold("history-read", "its history is being read")
    const events = yield* store.events(id, after, PAGE_BYTES)
    // A thread that was removed meanwhile has no events either, and is not waited for.
    if (events.length === 0 && isFollowing) yield* find(store, id)
    return events
  }, Effect.scoped)

  /** The next page that is not empty. It listens before it reads, so no event slips in between. */
  const nextPage = Effect.fnUntraced(function* (id: ThreadId, after: number) {
    const news = Latch.makeUnsafe()
    const onNews = () => news.openUnsafe()
    yield* Effect.addFinalizer(() => Effect.sync(() => local?.news.off(id, onNews)))
    local?.news.on(id, onNews)
    while (true) {
      news.closeUnsafe()
      const events = yield* page(id, after, true)
      if (events.length > 0) return events
      // Another host may claim a thread that this one does not own, and that shows only in the store.
      yield* local?.actors.has(id) ? news.await : Effect.timeoutOption(news.await, POLL_MS)
    }
  }, Effect.scoped)

  return {
    read: Effect.fnUntraced(function* ({ thread, turns, wait, ...params }) {
      const { id } = local?.actors.get(thread)?.snapshot().thread ?? (yield* find(store, thread))
      const after = params.after ?? (turns === undefined ? 0 : yield* store.cursor(id, turns))
      const events = yield* wait
        ? Effect.timeoutOrElse(nextPage(id, after), { duration: WAIT_MS, orElse: () => Effect.succeed([]) })
        : page(id, after, false)
      return { events, cursor: events.at(-1)?.seq ?? after }
    }),
    get: Effect.fnUntraced(function* (params) {
      const thread = yield* find(store, params.thread)
      const others = thread.lineage === null || thread.editorId === null ? [] : yield* store.inUse
      const sharing = others.filter(({ id, lineage }) => id !== thread.id && lineage?.marker === thread.lineage?.marker)
      const [shown] = (yield* view([thread], [thread, ...sharing], false)).threads
      return shown ?? (yield* Effect.die(new Error("a thread has no view")))
    }),
    list: Effect.fnUntraced(function* ({ limit = -1, offset = 0 }) {
      const inUse = yield* store.inUse
      const { threads, hosts, totals } = yield* view(yield* store.list({ limit, offset }), inUse, true)
      return { threads, hosts, totals: { threads: yield* store.count, ...totals } }
    }),
    receipts: ({ thread }) => Effect.flatMap(find(store, thread), ({ id }) => store.receipts(id)),
  }
}
