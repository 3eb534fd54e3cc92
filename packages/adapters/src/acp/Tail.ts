/** Reads the end of an agent's file of a session, so that the cost does not grow with the conversation. */
import { closeSync, openSync, readSync, statSync } from "node:fs"

const BYTES = 64 * 1024

/** The last bytes before `end`. A file that is shorter than that gives fewer. It throws if the file cannot be read. */
export const of = (file: string, end: number = statSync(file).size): Buffer => {
  const bytes = Buffer.alloc(Math.min(end, BYTES))
  const fd = openSync(file, "r")
  try {
    return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, end - bytes.length))
  } finally {
    closeSync(fd)
  }
}

/** The lines that were added since the file had that size, unless it has shrunk, grown by much, or cannot be read. */
export const linesFrom = (file: string, from: number): ReadonlyArray<string> | undefined => {
  try {
    const { size } = statSync(file)
    if (size < from || size - from > BYTES) return undefined
    return size === from
      ? []
      : of(file, size)
          .subarray(from - size)
          .toString()
          .trimEnd()
          .split("\n")
  } catch {
    return undefined
  }
}
