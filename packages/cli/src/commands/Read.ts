import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Follow from "@torpor/core/protocol/Follow"
import { connect, type Handler } from "../Connect.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import * as Transcript from "../terminal/Transcript.ts"

export const read: Handler<{ thread: string; follow: boolean; turns: number | undefined; json: boolean }> =
  Effect.fnUntraced(function* ({ thread, follow, turns, json }) {
    const { client } = yield* connect()
    const events = Follow.history(client, { thread, turns, wait: follow })
    if (json && follow) return yield* Stream.runForEachArray(events, (page) => Output.print(Text.jsonLines(page)))
    if (json) {
      // Written page by page, since a history may be larger than a string can be.
      let before = "["
      yield* Stream.runForEachArray(events, (page) => {
        const text = `${before}\n${page.map((event) => Text.json(event)).join(",\n")}`
        before = ","
        return Output.out(text)
      })
      return yield* Output.print(before === "[" ? "[]" : "\n]")
    }
    const transcript = Transcript.make(process.stdout, { history: true })
    const write = (pieces: ReadonlyArray<Transcript.Piece>) => Output.out(pieces.map(({ text }) => text).join(""))
    yield* Stream.runForEachArray(events, (page) => write(page.flatMap(transcript.render)))
    yield* write(transcript.finish())
  })
