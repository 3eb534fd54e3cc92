/** What `/proc` shows of a process's open files and arguments. A process that cannot be read has none. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs"
import * as Option from "effect/Option"
import type { Details } from "./ProcessTable.ts"

const orUndefined =
  <A>(read: (path: string) => A) =>
  (path: string): A | undefined =>
    Option.getOrUndefined(Option.liftThrowable(read)(path))

const readText = orUndefined((path) => readFileSync(path, "utf8"))
const readLink = orUndefined((path) => readlinkSync(path))
const readNames = orUndefined((path) => readdirSync(path))

const remembered = <A>(read: (pid: number) => A): ((pid: number) => A) => {
  const known = new Map<number, A>()
  return (pid) => {
    const value = known.get(pid) ?? read(pid)
    known.set(pid, value)
    return value
  }
}

/** The kernel drops the name of a terminal when its master closes, and the link then ends in " (deleted)". */
const isLiveTerminal = (file: string): boolean => /^\/dev\/pts\/\d+$/.test(file)

/** Each is read once, so make new ones for each snapshot. */
export const make = (): Details => {
  /** A file's path, or the like of `pipe:[123]` and `socket:[456]`. */
  const fileOf = (pid: number, descriptor: number | string) => readLink(`/proc/${pid}/fd/${descriptor}`)
  const filesOf = remembered((pid) => new Set((readNames(`/proc/${pid}/fd`) ?? []).map((fd) => fileOf(pid, fd))))
  const unixSockets = remembered((pid) => readText(`/proc/${pid}/net/unix`) ?? "")

  /**
   * Node and Bun give a child one of a pair of sockets in place of a pipe. `/proc` does not say who has the other, only
   * that it is still open: it then holds a third reference to this one.
   */
  const hasOpenPeer = (pid: number, file: string): boolean => {
    const inode = /^socket:\[(\d+)\]$/.exec(file)?.[1]
    const references = inode && new RegExp(`^\\w+: (\\w+)(?: \\w+){4} +${inode}$`, "m").exec(unixSockets(pid))?.[1]
    return parseInt(references ?? "", 16) > 2
  }
  const sharesPipe = (holder: number, file: string) => file.startsWith("pipe:") && filesOf(holder).has(file)

  return {
    stdinOf: ({ pid, parent }) => {
      const file = fileOf(pid, 0)
      if (file === undefined) return filesOf(pid).size === 0 ? undefined : null
      return sharesPipe(parent, file) || hasOpenPeer(pid, file) ? file : null
    },
    // Only its stdio counts. Any other pipe may be one that the user's editor or terminal leaked to every process.
    isTiedTo: ({ pid }, holders) =>
      [0, 1, 2]
        .flatMap((descriptor) => fileOf(pid, descriptor) ?? [])
        .some((file) => isLiveTerminal(file) || hasOpenPeer(pid, file) || holders.some((_) => sharesPipe(_.pid, file))),
    commandOf: ({ pid, name }) => readText(`/proc/${pid}/cmdline`) || name,
  }
}
