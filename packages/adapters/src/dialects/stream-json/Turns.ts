/** Tells whose turn began or ended. Claude Code also starts turns by itself, and may fold a message into one of those. */
import type { Outcome, Signal } from "@torpor/core/adapter/Adapter"
import type * as Messages from "../../agents/claude/Messages.ts"

export interface Turns {
  readonly isRunning: () => boolean
  /** Claude Code does not say when it starts on a message that has no uuid, so the next result counts as that one's. */
  readonly onSubmit: (messageId: string, uuid: string | undefined) => void
  readonly onLifecycle: (uuid: string, state: string) => void
  readonly onInit: () => void
  /** The message's turn ends when `settle` calls back, so that what it changed is recorded first. */
  readonly onResult: (result: Messages.Result, settle: (done: () => void) => void) => void
  /** Ends a turn that got no result. */
  readonly onIdle: () => void
}

const stopReasons = ["max_tokens", "refusal"]

export const make = (emit: (signal: Signal) => void, redact: (text: string) => string): Turns => {
  let sent: { readonly messageId: string; readonly uuid?: string; phase: "queued" | "started" | "ending" } | undefined
  /** Between a turn's `init` and its `result`. */
  let running = false
  let ownTurn = false

  const outcomeOf = ({ is_error, terminal_reason, stop_reason, result, errors = [] }: Messages.Result): Outcome => {
    if (terminal_reason?.startsWith("aborted")) return { state: "cancelled" }
    if (!is_error) return { state: "completed", stopReason: stopReasons.find((_) => _ === stop_reason) ?? "end_turn" }
    const detail = typeof result === "string" ? result : errors.join("; ")
    return { state: "failed", detail: redact(detail) || "Claude Code gave no reason." }
  }
  const announce = () => {
    if (!running || ownTurn || sent !== undefined) return
    ownTurn = true
    emit({ _tag: "TurnStarted" })
  }
  const endOwn = (outcome: Outcome) => {
    if (ownTurn) emit({ _tag: "TurnEnded", messageId: null, outcome })
    ownTurn = running = false
  }
  const endSent = (outcome: Outcome) => {
    if (sent !== undefined) emit({ _tag: "TurnEnded", messageId: sent.messageId, outcome })
    sent = undefined
    // The host ignores a turn that begins while its own is open, so tell it again.
    ownTurn = false
    announce()
  }

  return {
    isRunning: () => running || sent !== undefined,
    onSubmit: (messageId, uuid) => void (sent = { messageId, uuid, phase: uuid === undefined ? "started" : "queued" }),
    onLifecycle: (uuid, state) => {
      if (sent?.uuid !== uuid || sent.phase === "ending" || state === "queued") return
      if (state === "started" || state === "completed") sent.phase = "started"
      else endSent(state === "cancelled" ? { state } : { state: "failed", detail: `Claude Code ${state} the message.` })
    },
    onInit: () => {
      running = true
      announce()
    },
    onResult: (result, settle) => {
      const outcome = outcomeOf(result)
      endOwn(outcome)
      if (sent === undefined || (sent.phase !== "started" && sent.uuid !== result.user_message_uuid)) return
      sent.phase = "ending"
      settle(() => endSent(outcome))
    },
    onIdle: () => {
      endOwn({ state: "completed" })
      if (sent?.phase === "started") endSent({ state: "failed", detail: "Claude Code ended the turn with no result." })
    },
  }
}
