/** Keeps a thread's record in step with its tab: the session, the settings and the turns. Claude Code tells of none by itself. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Settings } from "@torpor/core/model/Thread"
import type { History } from "../../agents/claude/History.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Observed from "./Observed.ts"
import * as Rows from "./Rows.ts"
import * as Turns from "./Turns.ts"
import type { Ui } from "./Ui.ts"

export interface Follower {
  /** Catches up with all that the agent has written. */
  readonly sync: () => void
  /** Catches up whenever the screen changes. An idle agent writes nothing, so it costs nothing. */
  readonly run: Effect.Effect<never>
  readonly seen: () => Observed.Observed
  readonly amend: (change: Partial<Observed.Observed>) => void
  readonly turns: Turns.Turns
}

export interface Options {
  readonly launch: Launch
  readonly ui: Ui
  readonly history: History
  readonly initial: Observed.Observed
  readonly onTurn: () => void
  /** The agent has gone on to that session. */
  readonly onMove: (sessionId: string) => void
  readonly isLeaving: () => boolean
}

const SYNC_MS = 50
/** The status and the transcript are written a little after the screen. */
const LAG_MS = 250

export const make = ({ launch, ui, history, initial, onTurn, onMove, isLeaving }: Options): Follower => {
  const turns = Turns.make(launch, history, { onBegin: onTurn, isLeaving })
  let seen = initial
  let recorded: Settings = {}
  let transcript: { readonly file: string; readonly rows: () => ReadonlyArray<Rows.Row> } | undefined
  let sessionSince = ui.startedAt
  let syncedAt = ui.startedAt
  let workingAt = 0
  let state = ui.screen.state()

  /** The first sign of a turn. It comes before the model is asked, so whatever starts from then on is known to be work. */
  const noticeWork = () => {
    const before = state
    state = ui.screen.state()
    if (state !== "working" || (before !== "idle" && before !== "done")) return
    workingAt = Date.now()
    turns.begin()
  }

  const readRows = () => {
    const file = Transcript.locate(history.place())
    if (file !== undefined && file !== transcript?.file) {
      transcript = { file, rows: Rows.follow(file, transcript === undefined ? sessionSince : syncedAt) }
      if (!turns.isRunning()) turns.mark()
    }
    for (const row of transcript?.rows() ?? []) {
      seen = Observed.onRow(seen, row)
      turns.onRow(row)
      workingAt = Date.now()
    }
  }

  /** After `/clear` or `/resume`. What the user does to see a conversation takes longer than the lag. */
  const moveTo = (sessionId: string) => {
    if (transcript !== undefined) readRows()
    history.moveTo(sessionId)
    onMove(sessionId)
    transcript = undefined
    sessionSince = Math.max(ui.startedAt, syncedAt - LAG_MS)
    seen = { ...seen, mayBeRewound: false }
  }

  const sync = () => {
    const now = Date.now()
    const status = ui.status()
    if (status !== undefined && status.sessionId !== history.place().sessionId) moveTo(status.sessionId)
    seen = ui.events().reduce(Observed.onEvent, seen)
    readRows()
    if (!ui.pty.hasExited()) seen = Observed.onView(seen, ui.screen.view())
    if (status?.status === "busy" || status?.status === "waiting") workingAt = now
    else if (status !== undefined && now - workingAt >= LAG_MS) turns.end()
    if (!Equal.equals(seen.settings, recorded)) launch.emit({ _tag: "Changed", accepted: (recorded = seen.settings) })
    syncedAt = now
  }

  const syncOften = Effect.gen(function* () {
    yield* ui.findAgent
    sync()
    // After a change, it looks once more. During a turn, it keeps looking.
    const hasChanged = yield* Effect.isSuccess(Effect.timeout(ui.changed, LAG_MS))
    if (!hasChanged) sync()
    if (!hasChanged && !turns.isRunning()) yield* ui.changed
    yield* Effect.sleep(SYNC_MS)
  })

  return {
    sync,
    turns,
    run: Effect.raceFirst(Effect.forever(syncOften), Effect.forever(Effect.map(ui.changed, noticeWork))),
    seen: () => seen,
    amend: (change) => void (seen = { ...seen, ...change }),
  }
}
