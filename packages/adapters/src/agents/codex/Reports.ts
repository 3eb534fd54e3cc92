/**
 * A subagent's report waits in Codex's memory until the thread's model next runs, and an exit loses it. The rollout
 * shows when a subagent finished, and when its report entered the conversation.
 */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/model/Blocker"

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

export interface Reports {
  readonly onLine: (line: string) => void
  readonly unread: () => ReadonlyArray<Finding>
}

/** Only lines written at or after `since`, in epoch milliseconds, count. */
export const make = (since: number): Reports => {
  // The two records come in either order. A report whose sender never finishes must not excuse one of a later turn.
  const unread = new Map<string, number>()
  const count = (sender: string, by: number) => unread.set(sender, (unread.get(sender) ?? 0) + by)
  return {
    onLine: (line) => {
      const record = STEP.test(line) ? Option.getOrUndefined(decode(line)) : undefined
      if (record === undefined || Date.parse(record.timestamp) < since) return
      const step = record.payload
      if (step.type === "item_completed") count(step.item.agent_path, 1)
      else if (step.type === "agent_message") count(step.author, -1)
      else for (const [sender, reports] of unread) if (reports < 0) unread.delete(sender)
    },
    unread: () =>
      [...unread]
        .filter(([, reports]) => reports > 0)
        .map(([sender]) => ({ kind: "subagent", detail: `the report of ${sender} waits for the next message` })),
  }
}
