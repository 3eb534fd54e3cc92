/** Takes back what the user has allowed with "always". */
import * as Effect from "effect/Effect"
import { command } from "../model/Blocker.ts"
import type { Params, Result } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { isSettled } from "../thread/Machine.ts"
import type { Rule } from "../model/Thread.ts"
import { invalid, type TorporError } from "../model/TorporError.ts"
import * as Closes from "./Unloading.ts"

/** No agent forgets a rule while it runs, so the thread is unloaded first, and a blocker refuses. */
export const revoke: (actor: Actor, params: Params<"revoke">) => Effect.Effect<Result<"revoke">, TorporError> =
  Effect.fnUntraced(function* (actor, { rule }) {
    const isMeant = ({ id, label }: Rule) => rule === undefined || rule === label || rule === id
    if (!actor.thread.rules.some(isMeant)) {
      const { name } = actor.thread
      if (rule === undefined) return []
      return yield* invalid(`Thread "${name}" has no rule "${rule}". ${command("why", name)} lists its rules.`)
    }
    yield* Closes.unloadIfSafe(actor, "manual")

    const remove = Effect.gen(function* () {
      if (actor.state.phase !== "unloaded") return yield* Closes.woken(actor)
      const revoked = actor.thread.rules.filter(isMeant)
      const text = `No longer always allowed: ${revoked.map(({ label }) => label).join(", ")}.`
      yield* actor.save({ rules: actor.thread.rules.filter((_) => !isMeant(_)) }, { type: "note", text })
      return revoked
    })
    return yield* actor.call(remove, isSettled)
  })
