/**
 * When a session's turn begins and ends. In version 1 the answer to the prompt ends it. In version 2 that answer only
 * says that the message was taken, and a state of `idle` ends it. Prompts that an editor adds meanwhile join the turn.
 */
import type { Launch, Outcome } from "@torpor/core/adapter/Adapter"
import { type Fields, fields, text } from "./Wire.ts"

export interface Turns {
  readonly isRunning: () => boolean
  /** A prompt is being sent: the host's message with that id, or with `null` one that joins the running turn. */
  readonly prompted: (messageId: string | null, version: 1 | 2) => void
  /** The agent answered a prompt: with how its turn ended, or with nothing if it has only taken it. */
  readonly answered: (outcome: Outcome | undefined) => void
  /** The agent says that it works. Outside a turn, it has begun one by itself. */
  readonly working: (version: 1 | 2) => void
  readonly resting: (outcome: Outcome) => void
}

export const outcomeOf = ({ stopReason, error }: Fields): Outcome => {
  if (stopReason === "cancelled") return { state: "cancelled" }
  if (stopReason === "error") return { state: "failed", detail: text(fields(error).message) ?? "the agent failed" }
  return { state: "completed", stopReason: text(stopReason) ?? "end_turn" }
}

export const make = (emit: Launch["emit"], onEnd: (outcome: Outcome) => void): Turns => {
  let turn: { messageId: string | null; outcome: Outcome } | undefined
  let unanswered = 0
  /** An `idle` that comes before the agent has begun is an old one, repeated for a change in background work. */
  let work: "none" | "expected" | "seen" = "none"

  const settle = (outcome: Outcome | undefined) => {
    if (turn === undefined) return
    turn.outcome = outcome ?? turn.outcome
    if (unanswered > 0 || work !== "none") return
    const ended = turn
    turn = undefined
    onEnd(ended.outcome)
    emit({ _tag: "TurnEnded", ...ended })
  }

  return {
    isRunning: () => turn !== undefined,
    prompted: (messageId, version) => {
      turn = { messageId: messageId ?? turn?.messageId ?? null, outcome: { state: "completed" } }
      unanswered++
      if (version === 2 && work === "none") work = "expected"
    },
    answered: (outcome) => {
      unanswered--
      if (outcome !== undefined && work === "expected") work = "none"
      settle(outcome)
    },
    working: (version) => {
      if (turn === undefined || version === 2) work = "seen"
      if (turn !== undefined) return
      turn = { messageId: null, outcome: { state: "completed" } }
      emit({ _tag: "TurnStarted" })
    },
    resting: (outcome) => {
      if (work !== "seen") return
      work = "none"
      settle(outcome)
    },
  }
}
