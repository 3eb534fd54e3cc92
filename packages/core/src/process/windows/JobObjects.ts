/**
 * A Job Object holds an agent and all that it starts, and no process can leave it. Torpor sets no limit on it, so closing it
 * ends nothing. It is named for its tree's marker, which lets any host find it.
 *
 * Windows drops the name with the last handle, even while members live. So the host keeps one until the object is empty, and
 * gives one to each member that it sees, for the time after a crash.
 */
import type { ProcessId } from "../ProcessTable.ts"
import * as Api from "./Api.ts"
import * as Processes from "./Processes.ts"

const QUERY = 0x4
const THIS_PROCESS = -1
const ERROR_FILE_NOT_FOUND = 2
const ERROR_MORE_DATA = 234
const PidList = { kind: 3, listed: 4, pids: 8 }

/** A global name is seen from the user's other logins too, such as one over ssh. */
const nameOf = (marker: string) => `Global\\torpor-${marker}`

/** By marker, those that this process has made, each with the members that have been given a handle. */
const held = new Map<string, { readonly handle: Api.Handle; given: ReadonlySet<string> }>()

/** The markers of the last ones that this process saw empty and closed. Their names are gone, but nothing is lost. */
let emptied: ReadonlyArray<string> = []
const EMPTIED_KEPT = 256

const pidsIn = (handle: Api.Handle, room = 64): ReadonlyArray<number> => {
  const answer = Buffer.alloc(PidList.pids + 8 * room)
  if (Api.QueryInformationJobObject(handle, PidList.kind, answer, answer.length, null) === 0) {
    const code = Api.GetLastError()
    if (code !== ERROR_MORE_DATA) throw Api.failure("QueryInformationJobObject", code)
    return pidsIn(handle, 4 * room)
  }
  const length = answer.readUInt32LE(PidList.listed)
  if (length === room) return pidsIn(handle, 4 * room)
  return Array.from({ length }, (_, index) => Number(answer.readBigUInt64LE(PidList.pids + 8 * index)))
}

/** The handle to start a process with. That must happen before the next `releaseEmpty`. */
export const make = (marker: string): Api.Handle => {
  const handle = held.get(marker)?.handle ?? Api.check("CreateJobObject", Api.CreateJobObjectW(null, nameOf(marker)))
  held.set(marker, { handle, given: new Set() })
  return handle
}

export const releaseEmpty = (): void => {
  for (const [marker, { handle }] of held) {
    if (pidsIn(handle).length > 0) continue
    Api.CloseHandle(handle)
    held.delete(marker)
    emptied = [...emptied, marker].slice(-EMPTIED_KEPT)
  }
}

/** Gives a process a handle that allows only queries, and that its children may inherit. */
export const give = (job: Api.Handle, process: Api.Handle): void =>
  void Api.DuplicateHandle(THIS_PROCESS, job, process, Buffer.alloc(8), QUERY, 1, 0)

/** Gives one to each of these members that has none from this host, if this host made the object. */
export const giveToAll = (marker: string, members: ReadonlyArray<ProcessId>): void => {
  const job = held.get(marker)
  if (job === undefined) return
  const keyOf = ({ pid, start }: ProcessId) => `${pid} ${start}`
  for (const member of members) {
    if (!job.given.has(keyOf(member))) Processes.forGiving(member, (process) => give(job.handle, process))
  }
  job.given = new Set(members.map(keyOf))
}

/** The pids of its members. Nothing if the name is unknown, which does not prove that they are gone. */
export const members = (marker: string): ReadonlyArray<number> | undefined => {
  const handle = Api.OpenJobObjectW(QUERY, 0, nameOf(marker))
  if (handle !== 0) return Api.using(handle, pidsIn)
  const code = Api.GetLastError()
  if (code !== ERROR_FILE_NOT_FOUND) throw Api.failure("OpenJobObject", code)
  return emptied.includes(marker) ? [] : undefined
}
