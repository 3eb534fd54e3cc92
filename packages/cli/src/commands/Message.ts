/** A message from a command line: its words, stdin, a file and attachments. */
import { accessSync, constants, createReadStream } from "node:fs"
import { basename, extname, resolve } from "node:path"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { MAX_MESSAGE_BYTES, tooLarge } from "@torpor/core/protocol/Protocol"
import { type Content, text } from "@torpor/core/model/Event"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"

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

const unreadable = (name: string) => (error: unknown) =>
  invalid(`Cannot read ${name}: ${error instanceof Error ? error.message.split(",")[0] : String(error)}.`)

/** Reads sources whole, and stops as soon as they are together past the limit of a message. */
const reader = () => {
  let left = MAX_MESSAGE_BYTES
  return (name: string, bytes: AsyncIterable<Uint8Array>) =>
    Stream.fromAsyncIterable(bytes, unreadable(name)).pipe(
      Stream.tap(({ length }) => ((left -= length) < 0 ? tooLarge() : Effect.void)),
      Stream.runCollect,
      Effect.map((chunks) => Buffer.concat(chunks)),
    )
}

/** Stdin is read only when asked for, or when nothing else is given: a script's open stdin must not hang a `send`. */
export const read: (source: Source) => Effect.Effect<ReadonlyArray<Content>, TorporError> = Effect.fnUntraced(
  function* ({ words, file, attach }) {
    const readAll = reader()
    const readFile = (file: string) => readAll(file, createReadStream(file))
    const attachment = Effect.fnUntraced(function* (file: string): Effect.fn.Return<Content, TorporError> {
      const mimeType = images.get(extname(file).toLowerCase())
      if (mimeType !== undefined) return { type: "image", mimeType, data: (yield* readFile(file)).toString("base64") }
      yield* Effect.try({ try: () => accessSync(file, constants.R_OK), catch: unreadable(file) })
      return { type: "resource_link", name: basename(file), uri: pathToFileURL(resolve(file)).href }
    })

    const endsInDash = words.at(-1) === "-"
    const readsStdin = endsInDash || (words.length === 0 && file === undefined && !process.stdin.isTTY)
    const decoder = new TextDecoder()
    const parts = [
      (endsInDash ? words.slice(0, -1) : words).join(" "),
      file === undefined ? "" : decoder.decode(yield* readFile(file)),
      readsStdin ? decoder.decode(yield* readAll("stdin", process.stdin)) : "",
    ].filter((part) => part.trim() !== "")
    const content = [
      ...(parts.length > 0 ? text(parts.join("\n\n")) : []),
      ...(yield* Effect.forEach(attach, attachment)),
    ]
    if (content.length > 0) return content
    return yield* invalid("The message is empty. Give it as arguments, on stdin or with --file.")
  },
)
