/** Codex's rollouts, for a client that is told neither their paths nor the ids of turns. */
import { existsSync } from "node:fs"
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import { type HistoryFiles, decode } from "../HistoryFiles.ts"
import { home } from "./Identity.ts"
import * as Rollout from "./Rollout.ts"

/** An archived session is whole. Codex itself refuses to resume it, and says how to get it back. */
const holds: HistoryFiles["check"] = ({ folder, file, mark }) => {
  const archived = join(folder, "archived_sessions", basename(file))
  const path = existsSync(archived) || Rollout.isCompressed(archived) ? archived : file
  return Effect.flatMap(decode(Rollout.Mark, mark), ({ turn }) => Rollout.checkUnlessCompressed({ path, turn }))
}

const endOf = (file: string) =>
  Effect.map(Rollout.mark(file), ({ turn }) => ({ file, mark: { path: file, turn }, last: turn ?? basename(file) }))

export const historyFiles: HistoryFiles = {
  folder: home,
  mark: Effect.fnUntraced(function* ({ folder, sessionId }, previous) {
    // A rollout that has gained a turn is still the current one, which spares a search of every day's folder.
    const end = previous && existsSync(previous.file) ? yield* endOf(previous.file) : undefined
    if (end !== undefined && end.last !== previous?.last) return end
    const file = yield* Rollout.find(folder, sessionId)
    return file === undefined || Rollout.isCompressed(file) ? undefined : yield* endOf(file)
  }),
  isBookkeeping: (row) => row.includes('"type":"thread_settings_applied"'),
  // Codex lets no other program write to a session that it holds.
  hasPromptAfter: () => Effect.succeed(false),
  holds,
  check: holds,
}
