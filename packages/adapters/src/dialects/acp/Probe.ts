/** Decides what a session is doing, from the best signal that its agent gives. */
import * as Effect from "effect/Effect"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Agent } from "@torpor/core/config/Config"
import type { Finding } from "@torpor/core/model/Blocker"
import { CANNOT_RESUME } from "./Opening.ts"
import type { Context, Profile, Watcher } from "./Profile.ts"
import type { Timers } from "./Timers.ts"

export interface Sources extends Pick<Context, "greeting" | "work" | "turns" | "history">, Pick<Agent, "idleEvidence"> {
  readonly profile: Profile
  /** Whether this connection has sent a prompt. */
  readonly hasWorked: () => boolean
  readonly timers: Timers | undefined
  readonly watcher: Watcher | undefined
}

export const unknown = (detail: string): Finding => ({ kind: "unknown", detail })

export const make: (sources: Sources) => Effect.Effect<ReadonlyArray<Finding>, AdapterError> = Effect.fnUntraced(
  function* ({ profile, greeting, idleEvidence, hasWorked, work, turns, history, timers, watcher }) {
    const { version, replays, resumes } = greeting()
    const found = [...(yield* watcher?.probe ?? Effect.succeed([])), ...(yield* timers?.probe ?? Effect.succeed([]))]
    const saved = Effect.andThen(watcher?.saved ?? Effect.void, turns.isRunning() ? Effect.void : history.isSaved)
    yield* Effect.catch(saved, ({ message }) => Effect.sync(() => found.push({ kind: "unsaved", detail: message })))
    if (!replays && !resumes && hasWorked()) found.push(unknown(CANNOT_RESUME))

    // An agent of version 2 states nothing until it has had a prompt.
    const stated = work.stated() ?? (version === 2 && !hasWorked() ? [] : undefined)
    if (stated !== undefined) return [...found, ...stated]
    found.push(...work.subagents())
    if (version === 1 && profile.signals) return found
    if (idleEvidence !== "processes") return [...found, unknown("the agent gives no idle signal")]
    return [...found, ...work.openCalls()]
  },
)
