/** Follows a rollout as it grows, to learn what lives only in Codex's memory and would be lost at an exit. */
import { statSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Tail from "../../files/Tail.ts"
import * as Handles from "./Handles.ts"
import * as Reports from "./Reports.ts"

export interface Memory {
  /** Skips what the rollout holds so far, which is from before this process. */
  readonly skip: (rollout: string) => void
  /** Reads the whole lines that the rollout has gained, and tells the host what the model now relies on. */
  readonly follow: (rollout: string) => Effect.Effect<void>
  /** Follows the rollout, and gives the reports of subagents that the model has not seen. */
  readonly unreadReports: (rollout: string) => Effect.Effect<ReadonlyArray<Finding>>
}

const linesFrom = Option.liftThrowable((path: string, offset: number) => [...Tail.linesFromEnd(path, offset)])

/** `since` is when Codex was started, in epoch milliseconds. */
export const make = (emit: Launch["emit"], since: number): Memory => {
  const handles = Handles.make(emit)
  /** Each rewind begins a new rollout. */
  const rollouts = new Map<string, { offset: number; readonly reports: Reports.Reports }>()

  const begin = (path: string, offset: number) => {
    const rollout = { offset, reports: Reports.make(since) }
    rollouts.set(path, rollout)
    return rollout
  }
  const read = (path: string): Reports.Reports => {
    const rollout = rollouts.get(path) ?? begin(path, 0)
    const [unfinished, ...whole] = Option.getOrElse(linesFrom(path, rollout.offset), () => [])
    if (unfinished !== undefined) rollout.offset = unfinished.offset
    for (const line of whole.toReversed().map(({ line }) => line.toString())) {
      handles.onLine(line)
      rollout.reports.onLine(line)
    }
    return rollout.reports
  }

  return {
    skip: (path) => void begin(path, statSync(path, { throwIfNoEntry: false })?.size ?? 0),
    follow: (path) => Effect.sync(() => void read(path)),
    unreadReports: (path) => Effect.sync(() => read(path).unread()),
  }
}
