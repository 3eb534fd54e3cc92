/** A message from a command line: its words, stdin, a file and attachments. */
import { basename, extname, resolve } from "node:path"
import { text as readAll } from "node:stream/consumers"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import { type Content, text } from "@torpor/core/thread/Event"
import { invalid, type TorporError } from "@torpor/core/TorporError"

export interface Source {
  readonly words: ReadonlyArray<string>
  readonly file: string | undefined
  readonly attach: ReadonlyArray<string>
}

/** The image formats that models take. */
const images = new Map([
  [".png", "image/png"],
  [".jpg", "image/jpeg"],
  [".jpeg", "image/jpeg"],
  [".gif", "image/gif"],
  [".webp", "image/webp"],
])

const unreadable = (file: string) =>
  Effect.mapError(({ reason }: PlatformError) =>
    invalid(
      `Cannot read ${file}: ${reason.cause instanceof Error ? reason.cause.message.split(",")[0] : reason.message}.`,
    ),
  )

const attachment = Effect.fnUntraced(function* (file: string): Effect.fn.Return<Content, TorporError, FileSystem> {
  const fs = yield* FileSystem
  const mimeType = images.get(extname(file).toLowerCase())
  if (mimeType !== undefined) {
    return { type: "image", mimeType, data: Buffer.from(yield* unreadable(file)(fs.readFile(file))).toString("base64") }
  }
  yield* unreadable(file)(fs.access(file, { readable: true }))
  return { type: "resource_link", name: basename(file), uri: pathToFileURL(resolve(file)).href }
})

/** Stdin is read only when asked for, or when nothing else is given: a script's open stdin must not hang a `send`. */
export const read: (source: Source) => Effect.Effect<ReadonlyArray<Content>, TorporError, FileSystem> =
  Effect.fnUntraced(function* ({ words, file, attach }) {
    const fs = yield* FileSystem
    const endsInDash = words.at(-1) === "-"
    const readsStdin = endsInDash || (words.length === 0 && file === undefined && !process.stdin.isTTY)
    const stdin = Effect.tryPromise({
      try: () => readAll(process.stdin),
      catch: (error) => invalid(`Cannot read stdin: ${String(error)}.`),
    })
    const parts = [
      (endsInDash ? words.slice(0, -1) : words).join(" "),
      file === undefined ? "" : yield* unreadable(file)(fs.readFileString(file)),
      readsStdin ? yield* stdin : "",
    ].filter((part) => part.trim() !== "")
    const content = [
      ...(parts.length > 0 ? text(parts.join("\n\n")) : []),
      ...(yield* Effect.forEach(attach, attachment)),
    ]
    if (content.length > 0) return content
    return yield* invalid("The message is empty. Give it as arguments, on stdin or with --file.")
  })
