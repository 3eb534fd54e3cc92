/**
 * Which MCP servers of a shared app-server are whose. Nothing about a server's process names its thread, and a mark in its
 * config would make Codex start it for every thread, needed or not. But Codex reports each start, so the processes that appear
 * meanwhile are known to be those servers. Starts that overlap make one batch, which may be of several threads.
 */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { members } from "@torpor/core/process/Census"
import type { Process } from "@torpor/core/process/ProcessTable"
import { describe, type ProcessTree } from "@torpor/core/process/ProcessTree"
import { Fields } from "@torpor/core/wire/Fields"
import { isRunner } from "../../../agents/codex/Scripts.ts"
import { PATIENCE_MS } from "../../../agents/codex/Servers.ts"
import type { Client } from "../../../wire/RpcAgent.ts"
import * as Probe from "../Probe.ts"
import * as Wire from "../Wire.ts"
import type { Families } from "./Families.ts"

/** One thread's copy of one server. */
interface Copy {
  readonly threadId: string
  readonly name: string
  status: string
}

interface Batch {
  readonly processes: ReadonlyArray<Process>
  /** The copies that have a process, each with the root of its thread's family. */
  readonly copies: Map<Copy, string>
}

export interface McpServers {
  /** Takes Codex's report on the start of a server. */
  readonly onStatus: (threadId: string, name: string, status: string) => void
  /** Codex has closed that thread, and with it its servers. */
  readonly forget: (threadId: string) => void
  /** The processes that are, or may be, the servers of that family. */
  readonly of: (root: string) => ReadonlyArray<Process>
  /** Notes that the family is about to be closed. Gives the processes, `claimed` or not, that may be its own or another's. */
  readonly beginClose: (
    root: string,
    claimed: ReadonlyArray<Process>,
  ) => Effect.Effect<ReadonlyArray<Process>, AdapterError>
  readonly awaitStarts: (threadId: string) => Effect.Effect<void>
  /** Finds nothing if every server of that family is accounted for, and it has some. */
  readonly probe: (root: string) => Effect.Effect<ReadonlyArray<Finding>, AdapterError>
  /** Waits until no more of these processes run than the threads that are still open have started. */
  readonly awaitClosed: (processes: ReadonlyArray<Process>) => Effect.Effect<void, AdapterError>
}

export interface Options {
  readonly server: Client
  readonly tree: ProcessTree
  readonly families: Families
  readonly fork: (effect: Effect.Effect<unknown>) => unknown
  readonly onBatch: () => void
}

export const failure = ({ message }: { readonly message: string }): AdapterError =>
  new AdapterError({ kind: "agent", message })

const LOOK = Schedule.spaced(20)

const includes = (processes: ReadonlyArray<Process>, { pid, start }: Process) =>
  processes.some((other) => other.pid === pid && other.start === start)

export const make = ({ server, tree, families, fork, onBatch }: Options): McpServers => {
  /** The copies that are in no batch yet. */
  let starting: Array<Copy> = []
  let batches: Array<Batch> = []
  let reports = 0

  /** Codex gives a server an environment of its own, so of all its children only these lack the marker. */
  const running = Effect.mapBoth(tree.census, {
    onFailure: failure,
    onSuccess: (census) =>
      members(census).filter(
        (child) => child.marker === null && !child.isBare && !isRunner(child) && isChildOfCodex(child),
      ),
  })
  const isChildOfCodex = ({ parent }: Process) => tree.lineage().agents.some(({ pid }) => pid === parent)
  const inNoBatch = (process: Process) => !batches.some(({ processes }) => includes(processes, process))
  const batchesOf = (root: string) => batches.filter(({ copies }) => [...copies.values()].includes(root))
  const isMixed = ({ copies }: Batch) => new Set(copies.values()).size > 1
  const countOpen = ({ copies }: Batch) => [...copies.keys()].filter(({ status }) => status !== "closing").length
  const aliveIn = (batch: Batch, alive: ReadonlyArray<Process>) => batch.processes.filter((_) => includes(alive, _))

  const isRemote = ({ threadId, name }: Copy) =>
    server
      .request("mcpServerStatus/list", { threadId, serverName: name, detail: "toolsAndAuthOnly" }, Wire.page(Fields))
      .pipe(
        Effect.map(({ data }) => data.some(({ httpOrigin }) => Boolean(httpOrigin))),
        Effect.orElseSucceed(() => false),
      )

  const endBatch = Effect.gen(function* () {
    const reportsBefore = reports
    const processes = (yield* running).filter(inNoBatch)
    const ready = starting.filter(({ status }) => status === "ready")
    const local =
      processes.length === ready.length
        ? ready
        : yield* Effect.filter(ready, (_) => Effect.map(isRemote(_), (is) => !is))
    const copies = yield* Effect.forEach(local, (_) =>
      Effect.map(families.rootOf(_.threadId), (root) => [_, root] as const),
    )
    // Codex reports a start before it makes the process. After an answer of its own, each report that it had sent has been read.
    yield* Probe.loaded(server)
    if (reports !== reportsBefore) return
    batches.push({ processes, copies: new Map(copies) })
    starting = []
    onBatch()
  })

  /** `unplaced` are the servers that are in no batch, unless they are those that other families are starting. */
  const survey = Effect.fnUntraced(function* (root: string) {
    const alive = yield* running
    const starters = yield* Effect.forEach(starting, ({ threadId }) => families.rootOf(threadId))
    const isStarting = starters.includes(root)
    return { alive, isStarting, unplaced: isStarting || starters.length === 0 ? alive.filter(inNoBatch) : [] }
  })

  const drop = (test: (copy: Copy) => boolean) => {
    starting = starting.filter((copy) => !test(copy))
    for (const { copies } of batches) for (const copy of copies.keys()) if (test(copy)) copies.delete(copy)
    batches = batches.filter(({ copies }) => copies.size > 0)
  }
  const onReport = () => {
    reports++
    const areOver = starting.length > 0 && starting.every(({ status }) => status !== "starting")
    if (areOver) fork(Effect.ignore(endBatch, { log: "Debug" }))
  }

  return {
    onStatus: (threadId, name, status) => {
      const isIt = (copy: Copy) => copy.threadId === threadId && copy.name === name
      if (status === "starting") {
        drop(isIt)
        starting.push({ threadId, name, status })
      } else for (const copy of starting.filter(isIt)) copy.status = status
      onReport()
    },
    forget: (threadId) => {
      drop((copy) => copy.threadId === threadId)
      onReport()
    },
    of: (root) => batchesOf(root).flatMap(({ processes }) => processes),
    beginClose: Effect.fnUntraced(function* (root, claimed) {
      // Only a forced close meets servers that are in no batch.
      const { unplaced } = yield* survey(root)
      for (const { copies } of batches) for (const [copy, owner] of copies) if (owner === root) copy.status = "closing"
      const own = batchesOf(root).flatMap((batch) => (isMixed(batch) ? [] : batch.processes))
      return [...unplaced, ...claimed.filter((process) => !includes(own, process))]
    }),

    awaitStarts: (threadId) =>
      Effect.sync(() => starting.some((copy) => copy.threadId === threadId && copy.status === "starting")).pipe(
        Effect.repeat({ while: (isStarting) => isStarting, schedule: LOOK }),
        Effect.timeoutOption(PATIENCE_MS),
        Effect.asVoid,
      ),

    probe: Effect.fnUntraced(function* (root) {
      const { alive, isStarting, unplaced } = yield* survey(root)
      if (isStarting) return [{ kind: "startup", detail: "an MCP server is starting" }]
      const own = batchesOf(root)
      // A batch of several families proves something only while its count is right.
      const miscounted = own.flatMap((batch) => {
        const found = aliveIn(batch, alive)
        return found.length > batch.copies.size || (isMixed(batch) && found.length < countOpen(batch)) ? found : []
      })
      const unclear = [...miscounted, ...unplaced]
      if (unclear.length > 0)
        return [{ kind: "unknown", detail: `${describe(unclear)} may be this thread's MCP server, or another's` }]
      const hasServers = own.some((batch) => aliveIn(batch, alive).length > 0)
      return hasServers ? [] : [{ kind: "nothing-to-free", detail: "it runs no MCP server, and Codex itself stays" }]
    }),

    awaitClosed: (processes) => {
      const areGone = (alive: ReadonlyArray<Process>) => {
        const left = alive.filter((process) => includes(processes, process))
        return !left.some(inNoBatch) && batches.every((batch) => aliveIn(batch, left).length <= countOpen(batch))
      }
      return Effect.asVoid(Effect.repeat(running, { until: areGone, schedule: LOOK }))
    },
  }
}
