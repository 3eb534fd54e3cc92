/** Takes back what the user has allowed with "always". */
import * as Effect from "effect/Effect"
import { command } from "../model/Blocker.ts"
import type { Params, Result } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Rule } from "../model/Thread.ts"
import { type Attempt, invalid } from "../model/TorporError.ts"
import { unloadIfSafe } from "./Unloading.ts"

/** No agent forgets a rule while it runs, so the thread is unloaded first, and a blocker refuses. */
export const revoke: (actor: Actor, params: Params<"revoke">) => Attempt<Result<"revoke">> = Effect.fnUntraced(
  function* (actor, { rule }) {
    const isMeant = ({ id, label }: Rule) => rule === undefined || rule === label || rule === id
    const { name, rules: before } = actor.snapshot().thread
    if (!before.some(isMeant)) {
      if (rule === undefined) return []
      return yield* invalid(`Thread "${name}" has no rule "${rule}". ${command("why", name)} lists its rules.`)
    }
    yield* unloadIfSafe(actor, "manual")

    const { rules } = actor.snapshot().thread
    const revoked = rules.filter(isMeant)
    const note = `No longer always allowed: ${revoked.map(({ label }) => label).join(", ")}.`
    yield* actor.ask({ _tag: "Amend", change: { rules: rules.filter((_) => !isMeant(_)) }, note, needsNoAgent: true })
    return revoked
  },
)
