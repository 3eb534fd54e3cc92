/** Sorts an agent's processes into helpers, jobs and detached ones. Only helpers are ever ended unasked, so in doubt it is a job. */
import type { Lineage } from "../model/Lineage.ts"
import type { Census } from "./Census.ts"
import type { Process, Snapshot } from "./ProcessTable.ts"

export interface Found {
  /** Every process of the connection. The other three are among them. */
  readonly owned: ReadonlySet<Process>
  readonly agents: ReadonlySet<Process>
  /** Those that the adapter knows to be servers. */
  readonly servers: Iterable<Process>
  /** The helpers of the last census, once the agent's exit has made it impossible to tell them afresh. */
  readonly keptHelpers: ReadonlySet<Process> | undefined
}

/** Programs that start a server, hand it their stdin, and wait for it. */
const LAUNCHER = /^(npm|npx|pnpm|yarn|bunx|uvx?|pipx|sh|dash|bash|zsh)\b/
const SHELL = /^(ba|da|z)?sh\b/

/** The earliest time at which a server may have been asked to do something. */
const firstUse = ({ uses, firstTurn }: Lineage, server: Process): number =>
  uses === undefined
    ? (firstTurn ?? Infinity)
    : (uses.find(({ to }) => (to ?? Infinity) >= server.start)?.from ?? Infinity)

export const sort = (lineage: Lineage, snapshot: Snapshot, { owned, agents, servers, keptHelpers }: Found): Census => {
  const childrenOf = (parent: Process) =>
    snapshot
      .byParent(parent.pid)
      .filter((child) => owned.has(child) && !agents.has(child) && child.start >= parent.start)

  /** These processes, and those that descend from them by steps that pass the test. */
  const withDescendants = (roots: Iterable<Process>, test = (_child: Process, _parent: Process) => true) => {
    const all = new Set(roots)
    for (const parent of all) for (const child of childrenOf(parent)) if (test(child, parent)) all.add(child)
    return all
  }
  const isEarly = (process: Process) =>
    process.start <= (lineage.firstTurn ?? Infinity) ||
    (lineage.early ?? []).some(({ pid, start }) => pid === process.pid && start === process.start)
  const sharesStdin = (child: Process, parent: Process) => {
    const stdin = snapshot.stdinOf(child)
    return typeof stdin === "string" && stdin === snapshot.stdinOf(parent)
  }

  // The agent's command may be a launcher. The agent proper is then the descendant that reads the same stdin.
  const agentProper = withDescendants(agents, (child, parent) => isEarly(child) && sharesStdin(child, parent))

  // An agent talks to a server through its stdin for as long as it runs. That of a hook, it closes at once.
  const isServer = (child: Process) =>
    !agentProper.has(child) &&
    (isEarly(child) || (lineage.commandsLeaveGroup === true && child.group === lineage.group)) &&
    snapshot.stdinOf(child) !== null

  // Where no stdin can be seen, a shell that runs a script may be the server itself, and its children jobs.
  const launches = (child: Process, parent: Process) =>
    LAUNCHER.test(parent.name) &&
    (snapshot.stdinOf(parent) === undefined
      ? !SHELL.test(parent.name) || /^\S+ -c /.test(snapshot.commandOf(parent))
      : sharesStdin(child, parent))

  const withWorkers = (server: Process) => {
    const launched = withDescendants([server], launches)
    const usedFrom = firstUse(lineage, server)
    return [...withDescendants(launched, (worker) => worker.start <= usedFrom || isEarly(worker))]
  }

  const findHelpers = () => {
    const allServers = [...servers, ...[...agentProper].flatMap(childrenOf).filter(isServer)]
    return new Set([...agentProper, ...allServers.flatMap(withWorkers)])
  }
  const helpers = keptHelpers ?? findHelpers()
  const attached = withDescendants([...agents, ...helpers])

  // An agent may end a whole process group that it made, and its exit closes every pipe and terminal that it holds.
  const groups = new Set([...attached].map(({ group }) => group).filter((group) => group !== lineage.group))
  const isOrphan = (process: Process) =>
    !attached.has(process) && !snapshot.byPid(process.parent).some((_) => owned.has(_))
  const isExposed = (orphan: Process) => groups.has(orphan.group) || snapshot.isTiedTo(orphan, [...attached])
  const harmed = withDescendants([...attached, ...[...owned].filter((_) => isOrphan(_) && isExposed(_))])

  const others = [...owned].filter((process) => !agents.has(process))
  return {
    agents: [...agents],
    helpers: others.filter((process) => helpers.has(process)),
    jobs: others.filter((process) => !helpers.has(process) && harmed.has(process)),
    detached: others.filter((process) => !harmed.has(process)),
  }
}
