/** Reads the lines that are added to a file, each once. */
import { closeSync, openSync, readSync } from "node:fs"
import * as Option from "effect/Option"
import * as Files from "./Files.ts"

const readPart = Option.liftThrowable((file: string, from: number, to: number) => {
  const bytes = Buffer.alloc(to - from)
  const fd = openSync(file, "r")
  try {
    return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, from))
  } finally {
    closeSync(fd)
  }
})

/** Each call gives the whole lines that follow those of the last call. A file that is missing or unreadable has none. */
export const reader = (file: string, offset = 0): (() => ReadonlyArray<string>) => {
  return () => {
    const size = Files.stat(file)?.size ?? 0
    const added = size > offset ? Option.getOrUndefined(readPart(file, offset, size)) : undefined
    if (added === undefined) return []
    const length = added.lastIndexOf("\n") + 1
    offset += length
    return added.toString("utf8", 0, length).split("\n").filter(Boolean)
  }
}
