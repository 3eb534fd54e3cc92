/** Follows a rollout as it grows, to learn what lives only in Codex's memory and would be lost at an exit. */
import { statSync } from "node:fs"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Tail from "../../files/Tail.ts"
import * as Handles from "./Handles.ts"

export interface Memory {
  /** Skips what the rollout holds so far, which is from before this process. */
  readonly skip: (rollout: string) => void
  /** Reads the whole lines that the rollout has gained, and tells the host what the model now relies on. */
  readonly follow: (rollout: string) => void
  /** Follows the rollout, and gives the reports of subagents that the model has not seen. */
  readonly unreadReports: (rollout: string) => ReadonlyArray<Finding>
}

const Step = Schema.Union([
  Schema.Struct({ type: Schema.Literal("task_started") }),
  Schema.Struct({ type: Schema.Literal("agent_message"), author: Schema.String }),
  Schema.Struct({
    type: Schema.Literal("item_completed"),
    item: Schema.Struct({ kind: Schema.Literal("completed"), agent_path: Schema.String }),
  }),
])

const STEP = /"task_started"|"SubAgentActivity"|"Message Type: FINAL_ANSWER/
const decode = Schema.decodeOption(Schema.fromJsonString(Schema.Struct({ timestamp: Schema.String, payload: Step })))

/**
 * A subagent's report waits in Codex's memory until the thread's model next runs. The rollout shows when a subagent finished,
 * and when its report entered the conversation, in either order. `unread` has the difference for each sender.
 */
const countReport = (unread: Map<string, number>, step: typeof Step.Type) => {
  const count = (sender: string, by: number) => unread.set(sender, (unread.get(sender) ?? 0) + by)
  if (step.type === "item_completed") count(step.item.agent_path, 1)
  else if (step.type === "agent_message") count(step.author, -1)
  // A report whose sender never finishes must not excuse one of a later turn.
  else for (const [sender, reports] of unread) if (reports < 0) unread.delete(sender)
}

const linesFrom = Option.liftThrowable((path: string, offset: number) => [...Tail.linesFromEnd(path, offset)])

/** `since` is when Codex was started, in epoch milliseconds. Earlier reports do not count. */
export const make = (emit: Launch["emit"], since: number): Memory => {
  const handles = Handles.make(emit)
  /** Each rewind begins a new rollout. */
  const rollouts = new Map<string, { readonly offset: number; readonly unread: Map<string, number> }>()

  const follow = (path: string) => {
    const { offset = 0, unread = new Map<string, number>() } = rollouts.get(path) ?? {}
    const [unfinished, ...whole] = Option.getOrElse(linesFrom(path, offset), () => [])
    rollouts.set(path, { offset: unfinished?.offset ?? offset, unread })
    for (const line of whole.toReversed().map(({ line }) => line.toString())) {
      handles.onLine(line)
      const record = STEP.test(line) ? Option.getOrUndefined(decode(line)) : undefined
      if (record !== undefined && !(Date.parse(record.timestamp) < since)) countReport(unread, record.payload)
    }
    return unread
  }

  return {
    skip: (path) =>
      rollouts.set(path, { offset: statSync(path, { throwIfNoEntry: false })?.size ?? 0, unread: new Map() }),
    follow,
    unreadReports: (path) =>
      [...follow(path)]
        .filter(([, reports]) => reports > 0)
        .map(([sender]) => ({ kind: "subagent", detail: `the report of ${sender} waits for the next message` })),
  }
}
