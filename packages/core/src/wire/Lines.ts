import type { Readable } from "node:stream"

/** The longest line, in characters, that any peer may send: twice the largest message. */
export const MAX_LINE = 128 * 1024 * 1024

/** `JSON.parse` takes any depth, but `JSON.stringify` does not: a deeper frame could be neither stored nor passed on. */
const MAX_DEPTH = 500

const isDeeper = (value: unknown, depth: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (depth === 0 || Object.values(value).some((_) => isDeeper(_, depth - 1)))

export interface Handlers {
  /** One parsed line, and its text as it came. */
  readonly onFrame: (frame: unknown, line: string) => void
  /** A line that is not JSON, or is too long or too deep. It is skipped, and reading goes on. */
  readonly onBadLine: (problem: string) => void
}

export interface Reading {
  readonly isMidLine: () => boolean
}

/**
 * Reads newline-delimited JSON. The handlers run synchronously and in order, since this is the path of every chunk.
 * Effect's own parsers do not give a line's text, which a proxy must pass on unchanged.
 */
export const read = (input: Readable, { onFrame, onBadLine }: Handlers, maxDepth: number = MAX_DEPTH): Reading => {
  let partial: string | undefined = ""

  const extend = (text: string): void => {
    if (partial === undefined) return
    partial += text
    if (partial.length <= MAX_LINE) return
    partial = undefined
    onBadLine(`a line is longer than ${MAX_LINE / 2 ** 20} MiB`)
  }

  const finish = (): void => {
    const line = partial?.trim() ?? ""
    partial = ""
    if (line === "") return
    let frame: unknown
    try {
      frame = JSON.parse(line)
    } catch {
      return onBadLine("a line is not JSON")
    }
    if (line.length > 2 * maxDepth && isDeeper(frame, maxDepth)) {
      return onBadLine(`a line is nested more than ${maxDepth} levels deep`)
    }
    onFrame(frame, line)
  }

  input.setEncoding("utf8").on("end", finish)
  input.on("data", (chunk: string) => {
    let from = 0
    for (let to = chunk.indexOf("\n"); to !== -1; from = to + 1, to = chunk.indexOf("\n", from)) {
      extend(chunk.slice(from, to))
      finish()
    }
    extend(chunk.slice(from))
  })
  return { isMidLine: () => partial !== "" }
}
