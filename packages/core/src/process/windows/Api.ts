/** The calls into Windows, through koffi. A structure is a `Buffer`, laid out for 64 bits, and a handle is a number. */
import { createRequire } from "node:module"
import type * as Koffi from "koffi"

let loaded: typeof Koffi | undefined
const koffi = (): typeof Koffi => (loaded ??= createRequire(import.meta.url)("koffi"))

/** Zero where a call has failed. */
export type Handle = number

type Call = (...args: ReadonlyArray<Buffer | string | number | bigint | null>) => number

/**
 * Wine reads this many arguments of any system call, and with fewer it reads past the end of koffi's stack. A function of
 * Windows ignores those that it does not take.
 */
const MIN_ARGUMENTS = 6

/** Each function is bound at its first call, since most commands need only a few. */
const library =
  (file: string) =>
  (declaration: string): Call => {
    let bound: Call | undefined
    return (...args) => {
      const unused = Array.from({ length: Math.max(0, MIN_ARGUMENTS - args.length) }, () => 0)
      bound ??= koffi()
        .load(file)
        .func(declaration.replace(/\)$/, `${", int".repeat(unused.length)})`).replace("(, ", "("))
      return Number(bound(...args, ...unused))
    }
  }

const kernel = library("kernel32.dll")
const nt = library("ntdll.dll")
const node = library(process.execPath)

export const GetLastError: Call = kernel("uint32 GetLastError()")
export const GetSystemTimeAsFileTime: Call = kernel("void GetSystemTimeAsFileTime(void *time)")
export const CloseHandle: Call = kernel("int CloseHandle(intptr_t handle)")
export const SetHandleInformation: Call = kernel("int SetHandleInformation(intptr_t handle, uint32 mask, uint32 flags)")
export const DuplicateHandle: Call = kernel(
  "int DuplicateHandle(intptr_t from, intptr_t handle, intptr_t to, void *copy, uint32 access, int inherit, uint32 options)",
)

export const CreateJobObjectW: Call = kernel("intptr_t CreateJobObjectW(void *security, str16 name)")
export const OpenJobObjectW: Call = kernel("intptr_t OpenJobObjectW(uint32 access, int inherit, str16 name)")
export const QueryInformationJobObject: Call = kernel(
  "int QueryInformationJobObject(intptr_t job, int kind, void *answer, uint32 size, void *needed)",
)

export const InitializeProcThreadAttributeList: Call = kernel(
  "int InitializeProcThreadAttributeList(void *list, uint32 count, uint32 flags, void *size)",
)
export const UpdateProcThreadAttribute: Call = kernel(
  "int UpdateProcThreadAttribute(void *list, uint32 flags, size_t name, void *value, size_t size, void *old, void *oldSize)",
)
export const DeleteProcThreadAttributeList: Call = kernel("void DeleteProcThreadAttributeList(void *list)")
export const CreateProcessW: Call = kernel(
  "int CreateProcessW(str16 file, void *line, void *security, void *threadSecurity, int inherit, uint32 flags, void *env, str16 cwd, void *startup, void *result)",
)
export const OpenProcess: Call = kernel("intptr_t OpenProcess(uint32 access, int inherit, uint32 pid)")
export const GetProcessTimes: Call = kernel(
  "int GetProcessTimes(intptr_t process, void *start, void *exit, void *kernel, void *user)",
)
export const ReadProcessMemory: Call = kernel(
  "int ReadProcessMemory(intptr_t process, uint64 address, void *into, size_t size, void *read)",
)
export const WaitForSingleObject: Call = kernel("uint32 WaitForSingleObject(intptr_t handle, uint32 millis)")
export const GetExitCodeProcess: Call = kernel("int GetExitCodeProcess(intptr_t process, void *code)")
export const TerminateProcess: Call = kernel("int TerminateProcess(intptr_t process, uint32 code)")

export const NtQuerySystemInformation: Call = nt(
  "uint32 NtQuerySystemInformation(int kind, void *answer, uint32 size, void *needed)",
)
export const NtQueryInformationProcess: Call = nt(
  "uint32 NtQueryInformationProcess(intptr_t process, int kind, void *answer, uint32 size, void *needed)",
)

export const uv_pipe: Call = node("int uv_pipe(void *descriptors, int readFlags, int writeFlags)")
export const uv_get_osfhandle: Call = node("intptr_t uv_get_osfhandle(int descriptor)")

/** The caller must keep the buffer alive for as long as Windows may use its address. */
export const addressOf = (buffer: Buffer): bigint => koffi().address(buffer)

export const handleAt = (buffer: Buffer, offset: number): Handle => Number(buffer.readBigUInt64LE(offset))

/** The error of the call that has just failed. */
export const failure = (call: string, code: number = GetLastError()): Error =>
  new Error(`${call} failed with Windows error ${code}`)

/** Gives a call's result, unless that is zero, which means that it failed. */
export const check = (call: string, result: number): number => {
  if (result === 0) throw failure(call)
  return result
}

/** Uses a handle, and closes it. Gives nothing if it could not be opened. */
export const using = <A>(handle: Handle, use: (handle: Handle) => A): A | undefined => {
  if (handle === 0) return undefined
  try {
    return use(handle)
  } finally {
    CloseHandle(handle)
  }
}
