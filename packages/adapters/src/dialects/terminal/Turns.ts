/** Records a tab's turns in its thread. To the host, each is one that the agent began. */
import * as Effect from "effect/Effect"
import type { Launch, Outcome } from "@torpor/core/adapter/Adapter"
import type { History } from "../../agents/claude/History.ts"
import * as Reliance from "../../agents/claude/Reliance.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Updates from "../../agents/claude/Updates.ts"
import type { Row } from "./Rows.ts"

export interface Turns {
  readonly isRunning: () => boolean
  readonly begin: () => void
  readonly onRow: (row: Row) => void
  /** For a turn that has no last row, as after a command or an interruption. */
  readonly end: () => void
  /** The agent has exited cleanly. That cancels a turn, unless the turn was a command such as `/exit`. */
  readonly onExit: () => void
  /** Moves the checkpoint to the transcript's last message. */
  readonly mark: () => void
}

export interface Handlers {
  readonly onBegin: () => void
  /** Claude Code writes some rows only as it exits. They begin no turn, which would call its unload off. */
  readonly isLeaving: () => boolean
}

export const make = (launch: Launch, history: History, { onBegin, isLeaving }: Handlers): Turns => {
  const { emit } = launch
  const reliance = Reliance.make(launch, history.place)
  const updates = Updates.make((update) => emit({ _tag: "Update", update }))
  let outcome: Outcome | undefined
  let hasAskedModel = false

  const begin = () => {
    if (outcome !== undefined || isLeaving()) return
    hasAskedModel = false
    outcome = { state: "completed" }
    emit({ _tag: "TurnStarted" })
    reliance.onInit({})
    onBegin()
  }

  const mark = () => {
    const [place, last] = [history.place(), history.checkpoint().mark]
    // After a rewind the conversation goes on from before the mark, as the user chose. What was cut off no longer matters.
    const isRewound =
      last && Effect.andThen(Transcript.holds(place, last), Effect.isFailure(Transcript.hasNoFork(place, last)))
    if (isRewound && Effect.runSync(Effect.orElseSucceed(isRewound, () => false))) history.compacted()
    history.advance(undefined, undefined)
    if (history.checkpoint().mark !== null) emit({ _tag: "Changed", prompted: true })
  }

  const end = () => {
    if (outcome === undefined) return
    mark()
    reliance.onTurnEnded()
    emit({ _tag: "TurnEnded", messageId: null, outcome })
    outcome = undefined
  }

  const onRow = (row: Row) => {
    switch (row._tag) {
      case "Prompt":
        begin()
        hasAskedModel ||= !row.text.startsWith("/")
        history.answered(row.uuid)
        emit({ _tag: "Changed", prompted: true })
        reliance.onPrompt(row.text)
        return emit({
          _tag: "Update",
          update: { sessionUpdate: "user_message_chunk", content: { type: "text", text: row.text } },
        })
      case "Message":
        begin()
        hasAskedModel = true
        if (row.isError) outcome &&= { state: "failed", detail: "the model could not be asked. The tab shows why" }
        reliance.onMessage(row.message)
        return updates.onMessage({ ...row.message, is_api_error_message: row.isError })
      case "Interrupted":
        return void (outcome &&= { state: "cancelled" })
      case "Compacted":
        history.compacted()
        return emit({ _tag: "Note", text: "Claude Code compacted the conversation." })
      case "TurnEnded":
        return end()
      default:
        return undefined
    }
  }

  const onExit = () => {
    if (hasAskedModel) outcome &&= { state: "cancelled" }
    end()
  }

  return { onExit, isRunning: () => outcome !== undefined, begin, onRow, end, mark }
}
