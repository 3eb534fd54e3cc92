/**
 * Tells the tree which of its processes are Codex and Codex's servers. Codex starts its MCP servers and its script runner
 * each in a process group of its own, and some only during a turn. Those would pass for jobs, and block for good.
 */
import * as Effect from "effect/Effect"
import type { Connection } from "@torpor/core/adapter/Adapter"
import { members } from "@torpor/core/process/Census"
import type { Process, ProcessError } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import { isRunner } from "./Scripts.ts"
import { nextWorker } from "./ServerCopies.ts"

export const processes: Connection["processes"] = { commandsLeaveGroup: true, reportsServerUse: true }

/** The binary, as npm and as a release archive name it. */
const CODEX = /^codex($|-x86_64|-aarch64)/

/** Codex's MCP servers and what they have started, whatever the tree takes them for. None of these has the marker. */
export const serverProcesses = (tree: ProcessTree): Effect.Effect<ReadonlyArray<Process>, ProcessError> =>
  Effect.map(tree.census, ({ helpers, jobs }) => [...helpers, ...jobs].filter(({ marker }) => marker === null))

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
