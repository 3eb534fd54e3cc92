/** Qwen Code's history on disk: one file of JSON lines for each session, only ever appended. */
import { createHash } from "node:crypto"
import { existsSync, statSync } from "node:fs"
import { basename, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import { fields, list, text } from "@torpor/core/wire/Fields"
import * as Files from "../../files/Files.ts"
import * as Tail from "../../files/Tail.ts"
import { type HistoryFiles, damaged, decode, type Marked } from "../HistoryFiles.ts"

/** The file's size at some time, and a digest of the bytes that it then ended in. */
const Mark = Schema.Struct({ size: Schema.Int, digest: Schema.String })
const isMark = Schema.is(Mark)

const MESSAGE = /"type":"(user|assistant)"|"subtype":"rewind"/

export const userFolder = (env: Env, cwd: string): string =>
  resolve(cwd, env.QWEN_HOME || join(Files.home(env), ".qwen"))

const chats = (env: Env, cwd: string): string =>
  resolve(cwd, env.QWEN_RUNTIME_DIR || userFolder(env, cwd), "projects", cwd.replace(/[^a-zA-Z0-9]/g, "-"), "chats")

const digest = (tail: Buffer): string => createHash("sha256").update(tail).digest("hex")

const lastMessage = (file: string): string => {
  for (const { line } of Tail.linesFromEnd(file)) {
    const row = line.toString()
    if (MESSAGE.test(row)) return /"uuid":"([^"]+)"/.exec(row)?.[1] ?? ""
  }
  return ""
}

const reading = <A>(read: () => A): Effect.Effect<A, AdapterError> =>
  Effect.try({ try: read, catch: (error) => damaged(`Qwen Code's history cannot be read (${String(error)})`) })

const holds: HistoryFiles["check"] = Effect.fnUntraced(function* ({ file, mark: stored }) {
  const mark = yield* decode(Mark, stored)
  if (yield* reading(() => digest(Tail.of(file, mark.size)) !== mark.digest))
    return yield* damaged(`${file} has lost messages`)
})

const decodePrompt = Schema.decodeOption(
  Schema.fromJsonString(
    Schema.Struct({ type: Schema.Literal("user"), subtype: Schema.optionalKey(Schema.Never), message: Schema.Unknown }),
  ),
)

/** A command does not count, since Qwen Code writes its own only after it has answered them. */
const isPrompt = (row: string): boolean =>
  Option.exists(decodePrompt(row), ({ message }) => !text(list(fields(message).parts)[0]?.text)?.startsWith("/"))

const hasPromptAfter = ({ file, mark }: Marked) =>
  reading(() => {
    for (const { line } of isMark(mark) ? Tail.linesFromEnd(file, mark.size) : []) {
      if (isPrompt(line.toString())) return true
    }
    return false
  })

export const historyFiles: HistoryFiles = {
  folder: chats,
  mark: ({ folder, sessionId }) =>
    reading(() => {
      const file = join(folder, `${sessionId}.jsonl`)
      if (!existsSync(file)) return undefined
      const { size } = statSync(file)
      return { file, mark: { size, digest: digest(Tail.of(file, size)) }, last: lastMessage(file) }
    }),
  isBookkeeping: (row) => row.includes('"subtype":"custom_title"'),
  hasPromptAfter,
  holds,
  check: holds,
}

/** The id of the session whose file ends with this record. */
export const sessionWith = (record: string, env: Env, cwd: string): Effect.Effect<string | undefined, AdapterError> =>
  reading(() => {
    const found = Files.list(chats(env, cwd))
      .filter((file) => file.endsWith(".jsonl"))
      .map((file) => ({ file, stats: statSync(file) }))
      .sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)
      .find(({ file }) => Tail.of(file).includes(record))
    return found && basename(found.file, ".jsonl")
  })
