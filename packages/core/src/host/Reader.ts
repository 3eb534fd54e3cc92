/** Everything that only reads. It needs the store and the process table, and no host: it cannot wake a thread. */
import * as Effect from "effect/Effect"
import type { Blocker } from "../model/Blocker.ts"
import type { Lineage } from "../model/Lineage.ts"
import * as Census from "../process/Census.ts"
import type { Process, ProcessTable } from "../process/ProcessTable.ts"
import type { Api, Result } from "../protocol/Protocol.ts"
import * as Remote from "../protocol/Remote.ts"
import type { HostRecord, Listed, Store } from "../store/Store.ts"
import type { Event } from "../model/Event.ts"
import { settingNames, type Thread, type ThreadId } from "../model/Thread.ts"
import type { TorporError } from "../model/TorporError.ts"
import { find } from "../store/Lookup.ts"
import { liveHosts } from "./Liveness.ts"
import type { Inspection, ThreadView } from "../model/View.ts"

export type Reader = Pick<Api, "read" | "get" | "list" | "receipts">

/** What a reader inside a host knows beyond the store. */
export interface Local {
  readonly hostId: string
  readonly inspect: Api["inspect"]
  /** The thread with that id, if the host holds it. */
  readonly held: (id: string) => Thread | undefined
  /** The events after that one, if the host has them all in hand. */
  readonly unsaved: (id: ThreadId, after: number) => ReadonlyArray<Event> | undefined
  /** Runs `read`, and if it finds nothing, waits until there may be more. No event slips in between. */
  readonly orWait: (id: ThreadId, read: Page) => Page
  /** Keeps the thread from being unloaded for the moment that a read of the store takes. */
  readonly reading: (id: ThreadId, read: Page) => Page
}

type Page = Effect.Effect<ReadonlyArray<Event>, TorporError>

const PAGE_BYTES = 1024 * 1024
const WAIT_MS = 30_000
const INSPECT_TIMEOUT_MS = 7000
/** How often a follower looks at the store for a thread that another process may write to. */
export const POLL_MS = 200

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
    const since = [...threads.flatMap(lineagesOf), ...hostLineages]
      .filter(({ bootId }) => bootId === table.bootId)
      .reduce((min, lineage) => Math.min(min, lineage.since), Infinity)
    const snapshot =
      since === Infinity ? undefined : yield* Effect.orElseSucceed(table.snapshot(since), () => undefined)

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
  const unattended = (thread: Listed, owner: HostRecord | undefined, queued = 0): Inspection => {
    const { state, quarantine, activeAt: since } = thread
    const blockers: Array<Blocker> = []
    if (quarantine !== null) blockers.push({ kind: "quarantine", detail: quarantine.detail, since: quarantine.since })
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

  /** `inUse` is every thread that may share a process with those that are shown. */
  const view = Effect.fnUntraced(function* (
    shown: ReadonlyArray<Listed>,
    inUse: ReadonlyArray<Thread>,
    allHosts: boolean,
  ) {
    const hosts = yield* liveHosts(store, table)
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
      const { blockers, requests, candidate } =
        inspections.get(thread.id) ?? unattended(thread, owner, queued.get(thread.id))
      const own = processes.of(thread.id)
      const { id, name, agent, generation, nativeSessionId, cwd, requested, accepted, pinned, createdAt, activeAt } =
        thread
      return {
        id,
        name,
        agent,
        state: owner === undefined && thread.state !== "unloaded" ? "quarantined" : thread.state,
        generation,
        nativeSessionId,
        cwd,
        hostPid: owner?.pid ?? null,
        hostKind: owner?.kind ?? null,
        pids: own.map(({ pid }) => pid),
        processes: own,
        memoryBytes: own.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0),
        blockers,
        requests,
        candidate,
        requested,
        accepted,
        rules: thread.rules,
        pinned,
        createdAt,
        activeAt,
        unverified: settingNames.filter((name) => name in thread.requested && !(name in thread.accepted)),
      }
    })
    return { threads, hosts: answers.flatMap((answer) => (answer ? [answer.host] : [])), totals: processes.totals }
  })

  return {
    read: Effect.fnUntraced(function* (params) {
      const { id } = local?.held(params.thread) ?? (yield* find(store, params.thread))
      const after = params.after ?? (params.turns === undefined ? 0 : yield* store.cursor(id, params.turns))
      const page: Page = Effect.suspend(() => {
        const unsaved = local?.unsaved(id, after)
        if (unsaved !== undefined) return Effect.succeed(unsaved)
        // A thread that was removed meanwhile has no events either, and is not waited for.
        const stored = Effect.tap(store.events(id, after, PAGE_BYTES), ({ length }) =>
          length === 0 && params.wait ? find(store, id) : Effect.void,
        )
        return local?.reading(id, stored) ?? stored
      })
      const orWait =
        local?.orWait(id, page) ?? Effect.tap(page, ({ length }) => (length > 0 ? Effect.void : Effect.sleep(POLL_MS)))
      const events = yield* params.wait
        ? Effect.timeoutOrElse(Effect.repeat(orWait, { until: ({ length }) => length > 0 }), {
            duration: WAIT_MS,
            orElse: () => Effect.succeed([]),
          })
        : page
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
      const connections = inUse.filter(({ state }) => state !== "unloaded").length
      return { threads, hosts, totals: { threads: yield* store.count, connections, ...totals } }
    }),
    receipts: ({ thread }) => Effect.flatMap(find(store, thread), ({ id }) => store.receipts(id)),
  }
}
