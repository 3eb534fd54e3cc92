import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { firstPage } from "../FirstPage.ts"
import { connect, type Handler, OFF_NOTICE } from "../Connect.ts"
import * as Output from "../terminal/Output.ts"
import * as Overview from "../terminal/Overview.ts"

const PAGE = 30

export const ps: Handler<{ all: boolean; json: boolean }> = Effect.fnUntraced(function* ({ all, json }) {
  const { client, idleUnload } = yield* connect()
  const list = yield* all || json ? client.list({}) : firstPage(client, PAGE)
  if (json) return yield* Output.json(list.threads)

  const more = list.totals.threads - list.threads.length
  const lines =
    list.threads.length === 0
      ? ['No threads yet. `torpor send "Hello"` starts one.']
      : Overview.table(list.threads, yield* Clock.currentTimeMillis)
  yield* Output.print(
    lines.join("\n"),
    ...(more > 0 ? [`… and ${more} more. \`torpor ps --all\` shows them.`] : []),
    "",
    ...Overview.summary(list),
  )
  // An editor's host has a mode of its own, which nobody knows once it has gone or sleeps.
  const modes = list.threads.length === 0 && list.hosts.length === 0 ? [idleUnload] : list.hosts
  if (modes.length > 0 && modes.every(({ mode }) => mode === "off")) yield* Output.remark(OFF_NOTICE)
})
