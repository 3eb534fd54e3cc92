/** Finds a conversation that the plain Claude Code or Codex has saved. */
import { createReadStream } from "node:fs"
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Env } from "@torpor/core/model/Thread"
import { type Attempt, invalid } from "@torpor/core/model/TorporError"
import { configFolder } from "./claude/Identity.ts"
import * as Transcript from "./claude/Transcript.ts"
import { home } from "./codex/Identity.ts"
import * as Rollout from "./codex/Rollout.ts"

export interface SavedSession {
  readonly agent: "claude-code" | "codex"
  /** The folder in which it began. */
  readonly cwd: string
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/

const WithFolder = Schema.Struct({ cwd: Schema.String })
const decodeRow = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Union([WithFolder, Schema.Struct({ payload: WithFolder })])),
)

/** Both agents name the folder in one of the file's first rows. */
const firstFolder = async (file: string): Promise<string | undefined> => {
  const input = createReadStream(file)
  try {
    for await (const line of createInterface({ input })) {
      const row = Option.getOrUndefined(decodeRow(line))
      if (row !== undefined) return "cwd" in row ? row.cwd : row.payload.cwd
    }
    return undefined
  } finally {
    input.destroy()
  }
}

export const find: (sessionId: string, env: Env, cwd: string) => Attempt<SavedSession> = Effect.fnUntraced(
  function* (sessionId, env, here) {
    if (!UUID.test(sessionId))
      return yield* invalid(`"${sessionId}" is no session id. \`/status\` in the agent shows its whole id.`)
    const [claudeFolder, codexFolder] = [configFolder(env, here), home(env, here)]
    const transcript = Transcript.locate({ folder: claudeFolder, cwd: here, sessionId })
    const file = transcript ?? (yield* Rollout.find(codexFolder, sessionId))
    if (file === undefined)
      return yield* invalid(`There is no session ${sessionId} in ${claudeFolder} or in ${codexFolder}.`)
    if (Rollout.isCompressed(file)) {
      return yield* invalid(`Codex has compressed that session. Run \`codex resume ${sessionId}\` once, and try again.`)
    }
    const cwd = yield* Effect.tryPromise({
      try: () => firstFolder(file),
      catch: (error) => invalid(`${file} cannot be read: ${String(error)}.`),
    })
    if (cwd === undefined) return yield* invalid(`${file} holds no conversation.`)
    return { agent: transcript === undefined ? "codex" : "claude-code", cwd } satisfies SavedSession
  },
)
