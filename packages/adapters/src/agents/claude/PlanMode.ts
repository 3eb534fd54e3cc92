/** What Claude Code keeps of plan mode only in memory: the mode to return to, and that the model has yet to hear of its end. */

export interface Modes {
  readonly now: string
  /** The mode that the thread had before. */
  readonly previous: string | undefined
  /** The mode in which the model's last turn ended. */
  readonly atLastTurn: string | undefined
}

/** The modes that a resumed agent must pass through to be as it was, first to last. */
export const route = ({ now, previous, atLastTurn }: Modes): readonly [string, ...ReadonlyArray<string>] => {
  if (now === "plan") return previous === undefined ? [now] : [previous, now]
  const hasLeftSince = previous === "plan" && atLastTurn !== undefined && atLastTurn !== now
  return hasLeftSince ? [now, "plan", now] : [now]
}
