/** Decides what a session is doing, from the best signal that its agent gives. */
import * as Effect from "effect/Effect"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { CANNOT_RESUME, type Opener } from "./Opening.ts"
import type { Watcher } from "./Profile.ts"
import type { Prompts } from "./Prompts.ts"
import type { Parts } from "./Session.ts"

export const unknown = (detail: string): Finding => ({ kind: "unknown", detail })

export const make = (
  { options: { profile, idleEvidence }, work, turns, history, timers }: Parts,
  { greeting }: Opener,
  { hasSent }: Prompts,
  watcher: Watcher | undefined,
): Effect.Effect<ReadonlyArray<Finding>, AdapterError> =>
  Effect.gen(function* () {
    const { version, replays, resumes } = greeting()
    const found = [...(yield* watcher?.probe ?? Effect.succeed([])), ...(yield* timers?.probe ?? Effect.succeed([]))]
    const saved = Effect.andThen(watcher?.saved ?? Effect.void, turns.isRunning() ? Effect.void : history.isSaved)
    yield* Effect.catch(saved, ({ message }) => Effect.sync(() => found.push({ kind: "unsaved", detail: message })))
    if (!replays && !resumes && hasSent()) found.push(unknown(CANNOT_RESUME))

    // An agent of version 2 states nothing until it has had a prompt.
    const stated = work.stated() ?? (version === 2 && !hasSent() ? [] : undefined)
    if (stated !== undefined) return [...found, ...stated]
    found.push(...work.subagents())
    if (version === 1 && profile.signals) return found
    if (idleEvidence !== "processes") return [...found, unknown("the agent gives no idle signal")]
    return [...found, ...work.openCalls()]
  })
