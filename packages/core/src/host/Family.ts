/** A conversation stays one thread while it passes between agents of a family, as from a terminal to an editor. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Adapters } from "../adapter/Adapter.ts"
import { type Env, settingsOf, type Thread } from "../model/Thread.ts"
import { type Attempt, invalid } from "../model/TorporError.ts"
import type { Actor } from "../thread/Actor.ts"
import { explained } from "../thread/Calls.ts"
import { sessionOf } from "../thread/Verify.ts"
import { unloadIfSafe } from "./Unloading.ts"

export const sendsWith = ({ firstAgent, agent }: Thread): string => firstAgent ?? agent

export const areRelated = ({ familyOf }: Adapters["Service"], agent: string, other: string): boolean => {
  const family = familyOf?.(agent)
  return agent === other || (family !== undefined && family.name === familyOf?.(other)?.name)
}

/** Has the thread go on under that agent. Neither understands the other's checkpoint, so the history is checked first. */
export const passTo: (actor: Actor, agent: string, env?: Env) => Attempt<void> = Effect.fnUntraced(
  function* (actor, agent, env) {
    const { adapters, environment } = actor.services
    const { name, agent: from } = actor.snapshot().thread
    if (from === agent) return
    const family = adapters.familyOf?.(agent)
    if (family === undefined || !areRelated(adapters, agent, from)) {
      return yield* invalid(`Thread "${name}" runs ${from}, and ${agent} cannot go on with it.`)
    }
    yield* unloadIfSafe(actor, "manual")

    const { thread } = actor.snapshot()
    const { checkHistory } = yield* adapters.get(from)
    const check = checkHistory?.(sessionOf(thread), env ?? environment.current()) ?? Effect.void
    // Whether another process holds the session is for the wake to find. It may be the very one that the thread is to join.
    yield* explained(
      actor,
      Effect.catchIf(
        check,
        ({ kind }) => kind === "held",
        () => Effect.void,
      ),
    )

    const settings = { ...thread.requested, ...Struct.pick(settingsOf(thread), ["permissionMode"]) }
    const change: Partial<Thread> = {
      agent,
      firstAgent: agent === sendsWith(thread) ? null : sendsWith(thread),
      requested: family.translate(settings),
      accepted: {},
      offered: {},
      checkpoint: null,
      rules: [],
    }
    const askedAgain = thread.rules.length > 0 ? ' What "always" had allowed is asked again.' : ""
    yield* actor.ask({
      _tag: "Amend",
      change,
      note: `The thread goes on under ${agent}.${askedAgain}`,
      needsNoAgent: true,
    })
  },
)
