/**
 * Tells the tree which of its processes are Codex and Codex's servers. Codex starts its MCP servers and its script runner
 * each in a process group of its own, and some only during a turn. Those would pass for jobs, and block for good.
 */
import * as Effect from "effect/Effect"
import type { Connection } from "@torpor/core/adapter/Adapter"
import { members } from "@torpor/core/process/Census"
import type { Process, ProcessError } from "@torpor/core/process/ProcessTable"
import type { ProcessTree, Survey } from "@torpor/core/process/ProcessTree"
import { isRunner } from "./Scripts.ts"

export const processes: Connection["processes"] = { commandsLeaveGroup: true, reportsServerUse: true }

/** The binary, as npm and as a release archive name it. */
const CODEX = /^codex($|-x86_64|-aarch64)/

/** Codex's MCP servers and what they have started, whatever the tree takes them for. None of these has the marker. */
export const serverProcesses = (tree: ProcessTree): Effect.Effect<ReadonlyArray<Process>, ProcessError> =>
  Effect.map(tree.census, ({ helpers, jobs }) => [...helpers, ...jobs].filter(({ marker }) => marker === null))

/** A process that shows no environment, as `npx` does on macOS, is known by its children: they have inherited it. */
const lacksMarker = (process: Process, all: ReadonlyArray<Process>): boolean => {
  if (!process.isBare) return process.marker === null
  const children = all.filter(({ parent }) => parent === process.pid)
  return children.length > 0 && children.every((child) => lacksMarker(child, all))
}

/** For each Codex, the most workers that any copy of a server has had. A key is the commands of both. */
const mostWorkers = new WeakMap<ProcessTree, Map<string, number>>()

/**
 * A later thread or a subagent gets its own copy of an MCP server at its first call, so the copy's workers start with the work
 * that the call asks for. Time cannot tell them apart, but the first copy can: it had the same workers before it was ever used.
 * This is the oldest job that is a worker which its parent lacks, and which another copy of its parent has had.
 */
const nextWorker = (
  { census: { helpers, jobs }, commandOf }: Survey,
  most: Map<string, number>,
): Process | undefined => {
  const asWorker = (child: Process) => {
    const parent = helpers.find(({ pid }) => pid === child.parent)
    // Where arguments cannot be read, a command is only a name, which many different servers share.
    if (parent === undefined || commandOf(parent) === parent.name) return undefined
    const twins = helpers.filter((_) => _.parent === parent.pid && commandOf(_) === commandOf(child))
    return { key: `${commandOf(parent)}\n${commandOf(child)}`, count: twins.length }
  }
  for (const worker of helpers.map(asWorker)) {
    if (worker) most.set(worker.key, Math.max(worker.count, most.get(worker.key) ?? 0))
  }
  return jobs
    .toSorted((a, b) => a.start - b.start)
    .find((job) => {
      // The tree would take a shell that is declared a helper for a launcher, and its commands for servers.
      const worker = /^(ba|da|z)?sh$/.test(job.name) ? undefined : asWorker(job)
      return worker !== undefined && worker.count < (most.get(worker.key) ?? 0)
    })
}

/**
 * Declares Codex to be an agent, also behind a wrapper, and its servers to be helpers, without their children. An MCP
 * server is known by its lack of the marker, since Codex gives it an environment of its own, which it gives no hook.
 * A command can shed the marker too, so none may be running. `whole` is Codex's own tree, where that is not the thread's.
 */
export const claim: (tree: ProcessTree, runsCommand: () => boolean, whole?: ProcessTree) => Effect.Effect<void> =
  Effect.fnUntraced(
    function* (tree: ProcessTree, runsCommand: () => boolean, whole: ProcessTree = tree) {
      const ranCommand = runsCommand()
      const survey = yield* tree.survey
      const { census } = survey
      // Whatever Codex starts leaves the group, so only wrappers share it.
      const codex = members(census).filter((process) => tree.mayBeAgent(process) && CODEX.test(process.name))
      for (const { pid } of codex) yield* tree.ownAgent(pid)

      const isServer = (child: Process) => lacksMarker(child, members(census)) && !ranCommand && !runsCommand()
      const children = census.jobs.filter(({ parent }) => codex.some(({ pid }) => pid === parent))
      const late = children.filter((child) => isRunner(child) || isServer(child))
      if (late.length > 0) tree.ownHelpers(late)

      const most = mostWorkers.get(whole) ?? new Map<string, number>()
      mostWorkers.set(whole, most)
      let worker = nextWorker(late.length > 0 ? yield* tree.survey : survey, most)
      for (; worker !== undefined; worker = nextWorker(yield* tree.survey, most)) tree.ownHelpers([worker])
    },
    // Where processes cannot be read, the host's own look fails too, and the verdict is `unknown`.
    (claiming) => Effect.ignore(claiming, { log: "Debug" }),
  )
