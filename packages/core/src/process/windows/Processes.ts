/** What Windows shows of its processes, whoever started them. */
import type { ProcessId } from "../ProcessTable.ts"
import * as Api from "./Api.ts"

export interface Listed extends ProcessId {
  /** Windows keeps this when the parent has gone, and may give the pid to another process. */
  readonly parent: number
  readonly name: string
  readonly privateBytes: number
}

const Access = { terminate: 0x1, readMemory: 0x10, duplicateHandle: 0x40, query: 0x1000 }

/** Windows counts steps of 100 ns from the year 1601. */
const millisAt = (buffer: Buffer, offset: number): number =>
  Number(buffer.readBigInt64LE(offset) / 10_000n) - 11_644_473_600_000

/** The time in steps of up to 16 ms, rounded down. No process that starts later has an earlier start time. */
export const now = (): number => {
  const time = Buffer.alloc(8)
  Api.GetSystemTimeAsFileTime(time)
  return millisAt(time, 0)
}

const SYSTEM_PROCESS_INFORMATION = 5
const STATUS_INFO_LENGTH_MISMATCH = 0xc0000004
/** The offsets in each entry of that answer. */
const Entry = { next: 0, threads: 4, start: 32, nameBytes: 56, name: 64, pid: 80, parent: 88, privateBytes: 184 }

let listBytes = 2 ** 18

const readList = (): Buffer => {
  const answer = Buffer.allocUnsafeSlow(listBytes)
  const status = Api.NtQuerySystemInformation(SYSTEM_PROCESS_INFORMATION, answer, answer.length, null)
  if (status === 0) return answer
  if (status !== STATUS_INFO_LENGTH_MISMATCH) throw Api.failure("NtQuerySystemInformation", status)
  listBytes *= 2
  return readList()
}

/** Every live process, also those that this user may not open. */
export const list = (): ReadonlyArray<Listed> => {
  const answer = readList()
  const base = Api.addressOf(answer)
  const all: Array<Listed> = []
  for (let offset = 0, step = -1; step !== 0; offset += step) {
    const entry = answer.subarray(offset)
    step = entry.readUInt32LE(Entry.next)
    // One that has exited may stay listed while somebody has a handle to it.
    if (entry.readUInt32LE(Entry.threads) === 0) continue
    const nameAt = Math.max(0, Number(entry.readBigUInt64LE(Entry.name) - base))
    all.push({
      pid: Number(entry.readBigUInt64LE(Entry.pid)),
      parent: Number(entry.readBigUInt64LE(Entry.parent)),
      start: millisAt(entry, Entry.start),
      name: answer.toString("utf16le", nameAt, nameAt + entry.readUInt16LE(Entry.nameBytes)).replace(/\.exe$/i, ""),
      privateBytes: Number(entry.readBigUInt64LE(Entry.privateBytes)),
    })
  }
  return all
}

/** Uses a handle to the process, if its start time still matches. The handle keeps its pid from being reused meanwhile. */
const withProcess = <A>({ pid, start }: ProcessId, access: number, use: (handle: Api.Handle) => A): A | undefined =>
  Api.using(Api.OpenProcess(access | Access.query, 0, pid), (handle) => {
    const [started, unused] = [Buffer.alloc(8), Buffer.alloc(8)]
    const isSame = Api.GetProcessTimes(handle, started, unused, unused, unused) !== 0 && millisAt(started, 0) === start
    return isSame ? use(handle) : undefined
  })

/** The process may have gone, or may be out of this user's reach. Only a later look tells. */
export const terminate = (process: ProcessId): void =>
  void withProcess(process, Access.terminate, (handle) => Api.TerminateProcess(handle, 1))

/** Uses a handle through which the process can be given other handles. */
export const forGiving = (process: ProcessId, use: (handle: Api.Handle) => void): void =>
  withProcess(process, Access.duplicateHandle, use)

export interface Parameters {
  readonly commandLine: string
  /** Entries of the form `NAME=value`. */
  readonly env: ReadonlyArray<string>
}

/** The way from a process to what it was started with: its basic information, its PEB, and its parameters. */
const Basic = { kind: 0, size: 48, peb: 8 }
const Peb = { size: 0x28, parameters: 0x20 }
const Started = { size: 0x3f8, lineBytes: 0x70, line: 0x78, env: 0x80, envBytes: 0x3f0 }
const MAX_ENV_BYTES = 2 ** 22

/** Read from its memory. Nothing, if it has gone, is elevated, or is another user's. */
export const parametersOf = (process: ProcessId): Parameters | undefined =>
  withProcess(process, Access.readMemory, (handle) => {
    const follow = (from: Buffer, pointer: number, size: number) => {
      const into = Buffer.alloc(size)
      return Api.ReadProcessMemory(handle, from.readBigUInt64LE(pointer), into, size, null) === 0 ? undefined : into
    }
    const basic = Buffer.alloc(Basic.size)
    if (Api.NtQueryInformationProcess(handle, Basic.kind, basic, basic.length, null) !== 0) return undefined
    const peb = follow(basic, Basic.peb, Peb.size)
    const started = peb && follow(peb, Peb.parameters, Started.size)
    if (started === undefined) return undefined
    const line = follow(started, Started.line, started.readUInt16LE(Started.lineBytes))
    const env = follow(started, Started.env, Math.min(started.readUInt32LE(Started.envBytes), MAX_ENV_BYTES))
    if (line === undefined || env === undefined) return undefined
    const [entries = ""] = env.toString("utf16le").split("\0\0", 1)
    return { commandLine: line.toString("utf16le"), env: entries.split("\0") }
  })
