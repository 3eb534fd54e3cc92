/** Tells the turn of a user's message from one that Codex began. Codex names a turn only after it may have started it. */
import type { Outcome, Signal } from "@torpor/core/adapter/Adapter"

export interface Turns {
  /** A message is about to be sent. */
  readonly submitting: (messageId: string) => void
  /** Codex put the message in that turn, which may be one that was running already. With no turn, it refused it. */
  readonly placed: (turn: string | undefined) => void
  readonly started: (turn: string) => void
  readonly ended: (turn: string, outcome: Outcome) => void
  /** The turn that is running, if Codex has named it. */
  readonly running: () => string | undefined
  /** Whether the host knows that a turn is running. */
  readonly isKnown: () => boolean
  /** Interrupts the running turn, or the submitted one as soon as it starts. */
  readonly cancel: () => void
}

export const make = (emit: (signal: Signal) => void, interrupt: (turn: string) => void): Turns => {
  let running: string | undefined
  let message:
    | { readonly id: string; readonly early: Map<string, Outcome>; turn?: string; cancelled?: true }
    | undefined

  /** The host takes no notice of Codex's own turn while a message is out, so it is told afterwards. */
  const finish = (outcome?: Outcome) => {
    if (message !== undefined && outcome !== undefined) emit({ _tag: "TurnEnded", messageId: message.id, outcome })
    message = undefined
    if (running !== undefined) emit({ _tag: "TurnStarted" })
  }

  return {
    submitting: (id) => void (message = { id, early: new Map() }),
    placed: (turn) => {
      if (message === undefined || turn === undefined) return finish()
      message.turn = turn
      if (message.early.has(turn)) finish(message.early.get(turn))
    },
    started: (turn) => {
      running = turn
      if (message === undefined) emit({ _tag: "TurnStarted" })
      else if (message.cancelled) interrupt(turn)
    },
    ended: (turn, outcome) => {
      if (running === turn) running = undefined
      if (message === undefined) emit({ _tag: "TurnEnded", messageId: null, outcome })
      else if (message.turn === turn) finish(outcome)
      else message.early.set(turn, outcome)
    },
    running: () => running ?? message?.turn,
    isKnown: () => running !== undefined || message !== undefined,
    cancel: () => {
      if (message !== undefined) message.cancelled = true
      if (running !== undefined) interrupt(running)
    },
  }
}
