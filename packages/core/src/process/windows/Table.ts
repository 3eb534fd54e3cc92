/** The process table of Windows. Its clock is the wall clock. */
import { hostname } from "node:os"
import * as Effect from "effect/Effect"
import type { Lineage } from "../../model/Lineage.ts"
import { makeSnapshot, MARKER, type Process, type ProcessTable, type Snapshot } from "../ProcessTable.ts"
import { attempt, privateMemory, shared } from "../System.ts"
import * as Api from "./Api.ts"
import * as JobObjects from "./JobObjects.ts"
import * as Processes from "./Processes.ts"
import { spawn } from "./Spawn.ts"

const MAX_READINGS = 4

/** A session that a wrapper starts is in the wrapper's Job Object. One of its own, nested in Node's, would die with that. */
const jobObjectOf = ({ marker, wrapper }: Lineage): string => wrapper ?? marker

/** The processes, and the members of these Job Objects. A member that is not listed began between the two readings. */
const read = (markers: ReadonlySet<string>) => {
  const listed = Processes.list()
  const members = new Map([...markers].map((marker) => [marker, JobObjects.members(marker)]))
  const pids = new Set(listed.map(({ pid }) => pid))
  const isWhole = [...members.values()].every((job = []) => job.every((pid) => pids.has(pid)))
  return { listed, members, isWhole }
}

const markerIn = (env: ReadonlyArray<string> = []): string | null =>
  env.find((entry) => entry.startsWith(`${MARKER}=`))?.slice(MARKER.length + 1) ?? null

const scan = (bootId: string, since: number, lineages: ReadonlyArray<Lineage>): Snapshot => {
  const markers = new Set(lineages.map(jobObjectOf))
  let reading = read(markers)
  for (let count = 1; !reading.isWhole && count < MAX_READINGS; count++) reading = read(markers)
  const { listed, members } = reading

  // The memory of other programs is read only if a Job Object is lost, so that the marker is all there is to go by.
  const isLost = [...members.values()].includes(undefined)
  const inAnyJob = new Set([...members.values()].flat())
  const processes = listed
    // Windows runs a `conhost` for each console, until the last process in that has gone.
    .filter(({ start, name }) => start >= since && name !== "conhost")
    .map(({ pid, parent, start, name }): Process => {
      const env = isLost || inAnyJob.has(pid) ? Processes.parametersOf({ pid, start })?.env : undefined
      return { pid, parent, start, name, group: pid, marker: markerIn(env), isBare: env === undefined }
    })

  const snapshot = makeSnapshot(bootId, processes, {
    stdinOf: () => undefined,
    // An agent may hold a process in a Job Object of its own that ends it at the agent's exit. That cannot be seen.
    isTiedTo: (_, holders) => holders.length > 0,
    commandOf: (process) => Processes.parametersOf(process)?.commandLine ?? process.name,
  })
  const membersOf = (marker: string) => (members.get(marker) ?? []).flatMap(snapshot.byPid)
  for (const marker of markers) JobObjects.giveToAll(marker, membersOf(marker))
  JobObjects.releaseEmpty()

  /** Its own marker, or else that of its nearest living ancestor which has one. */
  const nearestMarker = (process: Process): string | null => {
    const line = new Set([process])
    for (const { marker, parent, start } of line) {
      if (marker !== null) return marker
      for (const older of snapshot.byPid(parent)) if (older.start <= start) line.add(older)
    }
    return null
  }
  return {
    ...snapshot,
    // A member that fits no session counts for them all.
    inJobObject: (lineage) =>
      membersOf(jobObjectOf(lineage)).filter((member) => [lineage.marker, null].includes(nearestMarker(member))),
  }
}

export const make = (): ProcessTable["Service"] => {
  if (process.arch === "ia32") throw new Error("Torpor needs a 64-bit Node")
  // Binding this only after a failure could change its answer.
  Api.GetLastError()
  // Start times are dates, so no process of another boot can match one.
  const bootId = `windows-${hostname()}`
  const list = shared(() => attempt("list processes", Processes.list))
  const find = (pid: number) => Effect.map(list(undefined), (all) => all.find((process) => process.pid === pid))
  const snapshot = shared((asked: ReadonlyArray<{ since: number; lineages: ReadonlyArray<Lineage> }>) => {
    const since = asked.reduce((min, { since }) => Math.min(min, since), Infinity)
    const lineages = asked.flatMap(({ lineages }) => lineages).filter((lineage) => lineage.bootId === bootId)
    return attempt("read processes", () => scan(bootId, since, lineages))
  })
  return {
    bootId,
    machine: hostname(),
    hasNoGroups: true,
    self: { pid: process.pid, start: Processes.list().find(({ pid }) => pid === process.pid)?.start ?? 0 },
    now: Effect.sync(() => Processes.now() - 1),
    find: (pid) => Effect.map(find(pid), (found) => found && { ...found, group: pid }),
    snapshot: (since, lineages = []) => snapshot({ since, lineages }),
    memory: ({ pid }) => privateMemory(Effect.map(find(pid), (found) => found?.privateBytes)),
    spawn,
    // Windows has no way to ask a process to exit.
    signal: (process) => attempt(`end pid ${process.pid}`, () => Processes.terminate(process)),
  }
}
