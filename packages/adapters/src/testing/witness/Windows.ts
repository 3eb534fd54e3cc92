/** Node can read no other process on Windows, so this uses the host's own readers. It knows nothing of Job Objects. */
import * as Processes from "@torpor/core/process/windows/Processes"
import type { Observed, Observer } from "./Observer.ts"

/** Near enough for paths and flags: an escaped quote is not understood. */
const wordsOf = (line: string) => Array.from(line.matchAll(/"([^"]*)"|\S+/g), ([bare, quoted]) => quoted ?? bare)

const observe = (process: Processes.Listed): Observed => {
  const { commandLine = "", env = [] } = Processes.parametersOf(process) ?? {}
  return { pid: process.pid, parent: process.parent, state: "running", args: wordsOf(commandLine), env, cwd: undefined }
}

export const observer: Observer = {
  processes: (pid) =>
    Processes.list()
      // A `conhost` has the environment of its console's first process, and goes by itself after the last.
      .filter((process) => process.name !== "conhost" && (pid === undefined || process.pid === pid))
      .map(observe),
  hidesEnvironments: false,
  // Windows' own count of handles moves with every thread, so this is only the pipes and sockets.
  openFiles: () => process.getActiveResourcesInfo().filter((kind) => /^(Pipe|TCP)/.test(kind)).length,
}
