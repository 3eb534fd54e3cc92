/**
 * Tells the tree which of its processes are Codex and Codex's servers. Codex starts its MCP servers and its script runner
 * each in a process group of its own, and some only during a turn. Those would pass for jobs, and block for good.
 */
import * as Effect from "effect/Effect"
import type { Connection } from "@torpor/core/adapter/Adapter"
import { type Census, members } from "@torpor/core/process/Census"
import type { Process, ProcessError } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import * as Files from "../../files/Files.ts"
import { isRunner } from "./Scripts.ts"

export const processes: Connection["processes"] = { commandsLeaveGroup: true, reportsServerUse: true }

/** The binary, as npm and as a release archive name it. */
const CODEX = /^codex($|-x86_64|-aarch64)/

/** Codex's MCP servers and what they have started, whatever the tree takes them for. None of these has the marker. */
export const serverProcesses = (tree: ProcessTree): Effect.Effect<ReadonlyArray<Process>, ProcessError> =>
  Effect.map(tree.census, ({ helpers, jobs }) => [...helpers, ...jobs].filter(({ marker }) => marker === null))

const commandOf = ({ pid }: Process) => Files.textOf(`/proc/${pid}/cmdline`)
const runSame = (a: Process, b: Process) => a.name === b.name && commandOf(a) !== "" && commandOf(a) === commandOf(b)

/**
 * A subagent gets its own copy of an MCP server at its first call, so the copy's workers start with the work that the call
 * asks for. Time cannot tell them apart, but the first copy can: it had the same workers before it was ever used. This is the
 * oldest job that is a worker which its parent lacks, and which another copy of its parent has.
 */
const nextWorker = ({ helpers, jobs }: Census): Process | undefined => {
  const workersLike = (job: Process, parent: Process) =>
    helpers.filter((helper) => helper.parent === parent.pid && runSame(helper, job)).length
  return jobs
    .toSorted((a, b) => a.start - b.start)
    .find((job) => {
      const parent = helpers.find(({ pid }) => pid === job.parent)
      // The tree would take a shell that is declared a helper for a launcher, and its commands for servers.
      if (parent === undefined || /^(ba|da|z)?sh$/.test(job.name)) return false
      return helpers.some((copy) => runSame(copy, parent) && workersLike(job, copy) > workersLike(job, parent))
    })
}

/**
 * Declares Codex to be an agent, also behind a wrapper, and its servers to be helpers, without their children. An MCP
 * server is known by its lack of the marker, since Codex gives it an environment of its own, which it gives no hook.
 * A command can shed the marker too, so none may be running.
 */
export const claim: (tree: ProcessTree, runsCommand: () => boolean) => Effect.Effect<void> = Effect.fnUntraced(
  function* (tree: ProcessTree, runsCommand: () => boolean) {
    const ranCommand = runsCommand()
    const census = yield* tree.census
    // Whatever Codex starts leaves the group, so only wrappers share it.
    const inGroup = members(census).filter(({ group }) => group === tree.lineage().group)
    const codex = inGroup.filter(({ name }) => CODEX.test(name))
    for (const { pid } of codex) yield* tree.ownAgent(pid)

    const isServer = ({ marker, isBare }: Process) => marker === null && !isBare && !ranCommand && !runsCommand()
    const children = census.jobs.filter(({ parent }) => codex.some(({ pid }) => pid === parent))
    const late = children.filter((child) => isRunner(child) || isServer(child))
    if (late.length > 0) tree.ownHelpers(late)

    let worker = nextWorker(late.length > 0 ? yield* tree.census : census)
    for (; worker !== undefined; worker = nextWorker(yield* tree.census)) tree.ownHelpers([worker])
  },
  // Where processes cannot be read, the host's own look fails too, and the verdict is `unknown`.
  (claiming) => Effect.ignore(claiming, { log: "Debug" }),
)
