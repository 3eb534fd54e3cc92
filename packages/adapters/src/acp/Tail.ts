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
