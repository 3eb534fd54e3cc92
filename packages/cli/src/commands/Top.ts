import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { ThreadView } from "@torpor/core/model/View"
import type { Result } from "@torpor/core/protocol/Protocol"
import { connect, type Handler, OFF_NOTICE } from "../Connect.ts"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Overview from "../terminal/Overview.ts"
import * as Text from "../terminal/Text.ts"
import { firstPage } from "../FirstPage.ts"
import { ps } from "./Ps.ts"

const GRAPH_ROWS = 4
const RECENT = 5
const MAX_SAMPLES = 500

const { bold, cyan, dim } = Text.styles(process.stdout)

/** Bars from zero to the peak, the latest on the right. */
export const graph = (samples: ReadonlyArray<number>, rows: number): ReadonlyArray<string> => {
  const peak = Math.max(1, ...samples)
  const cell = (sample: number, row: number) =>
    " ▁▂▃▄▅▆▇█"[Math.max(row === 0 ? 1 : 0, Math.min(8, Math.round((sample / peak) * rows * 8) - row * 8))]
  return Array.from({ length: rows }, (_, row) => samples.map((sample) => cell(sample, row)).join("")).reverse()
}

/** The other screen, with no cursor and no wrapping, until the Scope closes. */
const screen = Effect.acquireRelease(Output.out("\x1b[?1049h\x1b[?25l\x1b[?7l"), () =>
  Effect.ignore(Output.out("\x1b[?7h\x1b[?25h\x1b[?1049l")),
)

const quitKey = Effect.callback<void>((resume) => {
  if (!process.stdin.isTTY) return
  // Node restores the terminal's mode when it exits.
  process.stdin.setRawMode(true).on("data", (keys) => (keys.includes("q") || keys.includes(3)) && resume(Effect.void))
})

export const top: Handler<{ interval: number | undefined; json: boolean }> = Effect.fnUntraced(function* (input) {
  const { interval = 1000, json } = input
  if (!json && !Text.isLive(process.stdout)) return yield* ps({ all: false, json })
  const { client } = yield* connect()
  if (json) {
    const update = Effect.flatMap(client.list({}), (list) => Output.print(Text.json(list)))
    return yield* Effect.forever(Effect.andThen(update, Effect.sleep(interval)))
  }

  const startedAt = yield* Clock.currentTimeMillis
  const seen = new Map<string, ThreadView>()
  let samples: ReadonlyArray<number> = []
  let recent: ReadonlyArray<{ at: number; name: string; what: string }> = []

  /** Receipts and generations also tell of a thread that came and went between two updates. */
  const notice = Effect.fnUntraced(function* (thread: ThreadView, now: number) {
    const before = seen.get(thread.id)
    seen.set(thread.id, thread)
    const { id, name, generation } = thread
    const lastGeneration = before?.generation ?? (thread.createdAt < startedAt ? generation : 0)
    const isClosed = ({ state }: ThreadView) => state === "unloaded" || state === "quarantined"
    const woke = generation > lastGeneration
    if (woke)
      recent = [{ at: Math.min(now, thread.activeAt), name, what: generation === 1 ? "started" : "woke" }, ...recent]
    if (!isClosed(thread) || (before !== undefined && isClosed(before) && !woke)) return
    const receipt = (yield* Effect.orElseSucceed(client.receipts({ thread: id }), () => [])).at(-1)
    if (receipt === undefined) return
    const freed = before?.memoryBytes && receipt.complete ? `, held ${Format.bytes(before.memoryBytes)}` : ""
    const what = `${receipt.complete ? "unloaded" : "quarantined"} (${receipt.reason})${freed}`
    recent = [{ at: receipt.at, name, what }, ...recent]
  })

  const frame = (list: Result<"list">, now: number) => {
    const { columns, rows } = process.stdout
    const shown = samples.slice(-Math.max(1, columns - 12))
    const label = (row: number) => (row === 0 ? Format.bytes(Math.max(...shown)) : row === GRAPH_ROWS - 1 ? "0" : "")
    const isOff = list.hosts.length > 0 && list.hosts.every(({ mode }) => mode === "off")
    const head = [
      `${bold("torpor top")}  ${dim(`${Format.time(now)} · q quits`)}`,
      ...Overview.summary(list),
      ...(isOff ? [dim(OFF_NOTICE)] : []),
      "",
      ...graph(shown, GRAPH_ROWS).map((bars, row) => `${dim(label(row).padStart(9))} ${cyan(bars)}`),
      "",
    ]
    const log = Text.table(recent.map(({ at, name, what }) => [dim(Format.time(at).slice(11)), Text.line(name), what]))
    const foot = log.length === 0 ? [] : ["", dim("RECENT"), ...log]
    const threads = list.threads.slice(0, Math.max(1, rows - head.length - foot.length - 2))
    const more = list.totals.threads - threads.length
    return [...head, ...Overview.table(threads, now), ...(more > 0 ? [dim(`… and ${more} more`)] : []), ...foot].slice(
      0,
      rows,
    )
  }

  const draw = Effect.gen(function* () {
    const list = yield* firstPage(client, process.stdout.rows)
    const now = yield* Clock.currentTimeMillis
    for (const thread of list.threads) yield* notice(thread, now)
    recent = recent.toSorted((a, b) => b.at - a.at).slice(0, RECENT)
    samples = [...samples, list.totals.memoryBytes].slice(-MAX_SAMPLES)
    yield* Output.out(`\x1b[H\x1b[2K${frame(list, now).join("\r\n\x1b[2K")}\x1b[J`)
  })

  yield* screen
  yield* Effect.raceFirst(Effect.forever(Effect.andThen(draw, Effect.sleep(interval))), quitKey)
})
