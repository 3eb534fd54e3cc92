/** Claude Code's transcripts, for a client that is not told the ids of messages. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import * as Files from "../../files/Files.ts"
import { type HistoryFiles, decode, type Marked } from "../HistoryFiles.ts"
import { configFolder } from "./Identity.ts"
import * as Transcript from "./Transcript.ts"

export const markOf = ({ mark }: Marked): Effect.Effect<Transcript.Mark, AdapterError> => decode(Transcript.Mark, mark)

export const historyFiles: HistoryFiles = {
  folder: configFolder,
  mark: (place) =>
    Effect.map(Transcript.lastMessage(place), (mark) => {
      const file = Transcript.locate(place)
      if (mark === null || file === undefined) return undefined
      // The wrapper keeps a rewind beside the transcript, until a prompt has followed it.
      const rewind = Files.textOf(join(file, "..", place.sessionId, "rewind.json"))
      return { file, mark, last: mark.uuid + rewind }
    }),
  // An explicit leaf is where Claude Code itself was rewound to.
  isBookkeeping: (row) => !/"uuid"|"explicit":true/.test(row),
  hasPromptAfter: (place) =>
    Effect.flatMap(markOf(place), (mark) =>
      Effect.map(Transcript.promptsAfter(place, mark), ({ length }) => length > 0),
    ),
  holds: (place) => Effect.flatMap(markOf(place), (mark) => Transcript.holds(place, mark)),
  check: Effect.fnUntraced(function* (place) {
    const mark = yield* markOf(place)
    yield* Transcript.check(place, mark)
    yield* Transcript.hasNoFork(place, mark)
  }),
}
