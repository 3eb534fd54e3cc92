/**
 * Starts a process inside a Job Object. Node's `spawn` cannot: a process that is assigned afterwards may have had children by
 * then, and Node's own Job Object would end it, with all of them, when the host dies.
 */
import { ChildProcess } from "node:child_process"
import { closeSync } from "node:fs"
import { Socket } from "node:net"
import { getSystemErrorName } from "node:util"
import type { Spawn } from "../ProcessTable.ts"
import * as Api from "./Api.ts"
import * as CommandLine from "./CommandLine.ts"
import * as JobObjects from "./JobObjects.ts"

const UV_NONBLOCK_PIPE = 0x40
const HANDLE_FLAG_INHERIT = 1
const Attribute = { handleList: 0x20002, jobList: 0x2000d }
const Startup = { size: 112, flags: 60, stdio: 80, attributes: 104 }
const STARTF_USESTDHANDLES = 0x100
const Created = { size: 24, process: 0, thread: 8, pid: 16 }

/** It gets a hidden console of its own, so neither Ctrl+C nor the closing of the host's window reaches it. */
const CREATE_NO_WINDOW = 0x8000000
const EXTENDED_STARTUPINFO_PRESENT = 0x80000
const CREATE_UNICODE_ENVIRONMENT = 0x400
const FLAGS = CREATE_NO_WINDOW | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT

const MAX_PAUSE_MS = 500

interface Pipe {
  readonly ours: number
  readonly theirs: number
}

/** Only the host's end is asynchronous, since most programs cannot use such a one. */
const makePipe = (childReads: boolean): Pipe => {
  const ends = Buffer.alloc(8)
  const error = Api.uv_pipe(ends, childReads ? 0 : UV_NONBLOCK_PIPE, childReads ? UV_NONBLOCK_PIPE : 0)
  if (error !== 0) throw new Error(`a pipe could not be made: ${getSystemErrorName(error)}`)
  const [read, write] = [ends.readInt32LE(0), ends.readInt32LE(4)]
  return childReads ? { ours: write, theirs: read } : { ours: read, theirs: write }
}

const handleList = (handles: ReadonlyArray<Api.Handle>): Buffer => {
  const list = Buffer.alloc(8 * handles.length)
  handles.forEach((handle, index) => list.writeBigUInt64LE(BigInt(handle), 8 * index))
  return list
}

/** A list of attributes has only the address of each value. This keeps the values alive for as long as the list is. */
const inUse = new WeakMap<Buffer, unknown>()

const withAttributes = <A>(values: ReadonlyMap<number, Buffer>, use: (list: Buffer) => A): A => {
  const size = Buffer.alloc(8)
  Api.InitializeProcThreadAttributeList(null, values.size, 0, size)
  const list = Buffer.alloc(size.readUInt32LE())
  Api.check("InitializeProcThreadAttributeList", Api.InitializeProcThreadAttributeList(list, values.size, 0, size))
  inUse.set(list, values)
  try {
    for (const [name, value] of values) {
      Api.check(
        "UpdateProcThreadAttribute",
        Api.UpdateProcThreadAttribute(list, 0, name, value, value.length, null, null),
      )
    }
    return use(list)
  } finally {
    Api.DeleteProcThreadAttributeList(list)
  }
}

const create = (job: Api.Handle, line: Buffer, env: Buffer, cwd: string, pipes: ReadonlyArray<Pipe>) => {
  const handles = pipes.map(({ theirs }) => Api.uv_get_osfhandle(theirs))
  for (const handle of handles) Api.SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT)
  const stdio = handleList(handles)
  const attributes = new Map([
    [Attribute.handleList, stdio],
    [Attribute.jobList, handleList([job])],
  ])
  const created = Buffer.alloc(Created.size)
  withAttributes(attributes, (list) => {
    const startup = Buffer.alloc(Startup.size)
    startup.writeUInt32LE(Startup.size)
    startup.writeUInt32LE(STARTF_USESTDHANDLES, Startup.flags)
    stdio.copy(startup, Startup.stdio)
    startup.writeBigUInt64LE(Api.addressOf(list), Startup.attributes)
    Api.check("CreateProcess", Api.CreateProcessW(null, line, null, null, 1, FLAGS, env, cwd, startup, created))
  })
  Api.CloseHandle(Api.handleAt(created, Created.thread))
  return { handle: Api.handleAt(created, Created.process), pid: created.readUInt32LE(Created.pid) }
}

/** Gives the process the face of one that Node has started. Its exit is polled for, since a wait would hold a thread. */
const asChild = (handle: Api.Handle, pid: number, [input, output, errors]: readonly [Pipe, Pipe, Pipe]) => {
  const stdin = new Socket({ fd: input.ours, readable: false, writable: true })
  const stdout = new Socket({ fd: output.ours, readable: true, writable: false })
  const stderr = new Socket({ fd: errors.ours, readable: true, writable: false })
  let hasExited = false
  let signalSent: NodeJS.Signals | undefined
  let timer: NodeJS.Timeout | undefined
  let isWaitedFor = true

  const closeIfDone = () => {
    if (hasExited && stdout.closed && stderr.closed) child.emit("close", child.exitCode, child.signalCode)
  }
  const lookForExit = (pauseMs: number) => {
    clearTimeout(timer)
    if (hasExited) return
    if (Api.WaitForSingleObject(handle, 0) !== 0) {
      timer = setTimeout(lookForExit, pauseMs, Math.min(pauseMs * 1.5, MAX_PAUSE_MS))
      if (!isWaitedFor) timer.unref()
      return
    }
    hasExited = true
    const code = Buffer.alloc(4)
    Api.GetExitCodeProcess(handle, code)
    Api.CloseHandle(handle)
    Object.assign(child, signalSent === undefined ? { exitCode: code.readUInt32LE() } : { signalCode: signalSent })
    stdin.destroy()
    child.emit("exit", child.exitCode, child.signalCode)
    closeIfDone()
  }
  const kill = (signal: NodeJS.Signals = "SIGTERM") => {
    if (hasExited || Api.TerminateProcess(handle, 1) === 0) return false
    signalSent = signal
    return true
  }
  const unref = () => {
    isWaitedFor = false
    timer?.unref()
  }
  const child: ChildProcess = Object.assign(new ChildProcess(), { pid, stdin, stdout, stderr, kill, unref })

  // Half of a pipe cannot be closed, so the agent sees the end of its input only when the whole is.
  stdin.on("finish", () => stdin.destroy())
  // The end of its output is the first sign of an exit.
  for (const pipe of [stdout, stderr]) pipe.on("close", () => (hasExited ? closeIfDone() : lookForExit(1)))
  timer = setTimeout(lookForExit, MAX_PAUSE_MS, MAX_PAUSE_MS)
  return child
}

export const spawn = (marker: string, ...[name, args, { cwd, env }]: Parameters<Spawn>): ChildProcess => {
  const [line, variables] = [CommandLine.line(name, args, env, cwd), CommandLine.environment(env)]
  const job = JobObjects.make(marker)
  const pipes = [makePipe(true), makePipe(false), makePipe(false)] as const
  try {
    const { handle, pid } = create(job, line, variables, cwd, pipes)
    JobObjects.give(job, handle)
    return asChild(handle, pid, pipes)
  } catch (error) {
    for (const { ours } of pipes) closeSync(ours)
    throw error
  } finally {
    for (const { theirs } of pipes) closeSync(theirs)
  }
}
