/**
 * A subagent's report waits in Codex's memory until the thread's model next runs, and an exit loses it. The rollout
 * shows when a subagent finished, and when its report entered the conversation.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Rollout from "./Rollout.ts"

const Step = Schema.Union([
  Schema.Struct({ type: Schema.Literal("task_started") }),
  Schema.Struct({ type: Schema.Literal("agent_message"), author: Schema.String }),
  Schema.Struct({
    type: Schema.Literal("item_completed"),
    item: Schema.Struct({ kind: Schema.Literal("completed"), agent_path: Schema.String }),
  }),
])

const steps = Rollout.payloads(/"task_started"|"SubAgentActivity"|"Message Type: FINAL_ANSWER/, Step)

/** Finds the unread reports of a session. `since` is when Codex was started, in epoch milliseconds. */
export const probe: (rollout: string, since: number) => Effect.Effect<ReadonlyArray<Finding>, AdapterError> =
  Effect.fnUntraced(function* (rollout, since) {
    // The two records come in either order. A report whose sender never finishes must not excuse one of a later turn.
    const unread = new Map<string, number>()
    const count = (sender: string, by: number) => unread.set(sender, (unread.get(sender) ?? 0) + by)
    yield* Stream.runForEach(steps(rollout, since), (step) =>
      Effect.sync(() => {
        if (step.type === "item_completed") count(step.item.agent_path, 1)
        else if (step.type === "agent_message") count(step.author, -1)
        else for (const [sender, reports] of unread) if (reports < 0) unread.delete(sender)
      }),
    )
    return [...unread]
      .filter(([, reports]) => reports > 0)
      .map(([sender]): Finding => ({ kind: "subagent", detail: `the report of ${sender} waits for the next message` }))
  })
