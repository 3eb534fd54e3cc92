/** Finds what Codex is doing. A thread calls itself idle while its terminals, its subagents and its goal go on. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Client } from "../../wire/RpcAgent.ts"
import * as Wire from "./Wire.ts"

type Findings = Effect.Effect<ReadonlyArray<Finding>, AdapterError>

/** When an item began, if that was seen. */
type Since = (itemId: string) => number | undefined

/** Finds running scripts, given the rollouts of all threads. */
type Scripts = (rollouts: ReadonlyArray<string>) => Findings

const all = (probes: ReadonlyArray<Findings>): Findings =>
  Effect.map(Effect.all(probes, { concurrency: "unbounded" }), (found) => found.flat())

const status = (thread: Wire.Thread, own: boolean): ReadonlyArray<Finding> => {
  const { type } = thread.status
  // `systemError` is how a thread rests after a failed turn.
  if (type === "idle" || type === "systemError" || type === "notLoaded") return []
  if (type !== "active") return [{ kind: "unknown", detail: `Codex calls a thread "${type}"` }]
  if (own) return [{ kind: "turn", detail: "Codex is working on a turn" }]
  return [{ kind: "subagent", detail: thread.agentNickname ?? thread.id }]
}

const terminals = (agent: Client, threadId: string, since: Since): Findings =>
  Effect.map(agent.request("thread/backgroundTerminals/list", { threadId }, Wire.Terminals), ({ data }) =>
    data.map((_) => ({ kind: "background-task", detail: _.command.slice(0, 120), since: since(_.itemId) })),
  )

const queue = (agent: Client, threadId: string): Findings =>
  Effect.map(agent.request("thread/queue/list", { threadId }, Wire.page(Schema.Unknown)), ({ data }) =>
    data.length === 0 ? [] : [{ kind: "queued", detail: "Codex has messages in a queue of its own" }],
  )

/** While a goal is active, Codex starts one turn after another. */
const goal = (agent: Client, threadId: string): Findings =>
  agent.request("thread/goal/get", { threadId }, Wire.Goal).pipe(
    Effect.catchIf(
      ({ message }) => message.includes("goals feature is disabled"),
      () => Effect.succeed({ goal: null }),
    ),
    Effect.map(({ goal }) =>
      goal?.status === "active" ? [{ kind: "timer", detail: "Codex has an active goal" }] : [],
    ),
  )

/** Whether a thread that is not loaded may start a turn as soon as it is. */
export const goesOn = (agent: Client, threadId: string): Effect.Effect<boolean> =>
  Effect.match(all([queue(agent, threadId), goal(agent, threadId)]), {
    onSuccess: (findings) => findings.length > 0,
    onFailure: () => true,
  })

export const loaded = (agent: Client): Effect.Effect<ReadonlyArray<string>, AdapterError> =>
  Effect.map(agent.request("thread/loaded/list", {}, Wire.page(Schema.String)), ({ data }) => data)

/** `ids` are `root` and its subagents. */
export const probe: (
  agent: Client,
  root: string,
  ids: ReadonlyArray<string>,
  since: Since,
  scripts: Scripts,
) => Findings = Effect.fnUntraced(function* (agent, root, ids, since, scripts) {
  const read = (threadId: string) => agent.request("thread/read", { threadId }, Wire.Read)
  const threads = (yield* Effect.forEach(ids, read, { concurrency: "unbounded" })).map(({ thread }) => thread)
  const background = yield* all([
    ...ids.map((id) => terminals(agent, id, since)),
    scripts(threads.flatMap(({ path }) => path ?? [])),
    queue(agent, root),
    goal(agent, root),
  ])
  return [...threads.flatMap((thread) => status(thread, thread.id === root)), ...background]
})
