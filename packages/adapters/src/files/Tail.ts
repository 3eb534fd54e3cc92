/** Reads the end of an agent's file of a session, so that the cost does not grow with the conversation. */
import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs"

const BYTES = 64 * 1024
const NEWLINE = 10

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

/** The lines that begin at or after `floor`, last first. The first is what follows the last newline: normally nothing. */
export function* linesFromEnd(file: string, floor = 0): Generator<{ readonly line: Buffer; readonly offset: number }> {
  const fd = openSync(file, "r")
  try {
    let pieces: Array<Buffer> = []
    for (let end = fstatSync(fd).size; end > 0 && end >= floor; end -= BYTES) {
      const start = Math.max(0, end - BYTES)
      let chunk = Buffer.alloc(end - start)
      readSync(fd, chunk, 0, chunk.length, start)
      for (let at = chunk.lastIndexOf(NEWLINE); at !== -1; at = chunk.lastIndexOf(NEWLINE)) {
        if (start + at + 1 < floor) return
        yield { line: Buffer.concat([chunk.subarray(at + 1), ...pieces]), offset: start + at + 1 }
        pieces = []
        chunk = chunk.subarray(0, at)
      }
      pieces.unshift(chunk)
    }
    if (floor === 0) yield { line: Buffer.concat(pieces), offset: 0 }
  } finally {
    closeSync(fd)
  }
}
