/** How a session is opened, and what it means when that fails. */
import * as Effect from "effect/Effect"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { settingNames, type Settings } from "@torpor/core/model/Thread"
import type { Peer, RpcError } from "@torpor/core/wire/JsonRpc"
import * as Secrets from "../../agents/Secrets.ts"
import type { Checkpoint } from "./Checkpoint.ts"
import * as Controls from "./Controls.ts"
import { AUTH_REQUIRED, type Fields, fields, type Greeting } from "./Wire.ts"

export interface Plan {
  readonly method: string
  readonly params: Fields
  /** What is left to show that the history is there: the agent's replay, or its refusal of an id that it cannot have. */
  readonly proof?: "replay" | "refusal"
}

/** A request of an editor's that takes the place of Torpor's own. Its answer goes to the editor too. */
export interface Relayed {
  readonly method: string
  readonly params: Fields
  readonly call: Peer["call"]
}

export const replaysAll = ({ method, params }: Pick<Plan, "method" | "params">): boolean =>
  method === "session/load" || fields(params.replayFrom).type === "start"

export const CANNOT_RESUME = "the agent can neither load nor resume a session"

/** `isChecked` says that the agent's own file of the session has been checked, which spares the replay. */
export const plan = (
  agent: Greeting,
  sessionId: string | null,
  isChecked: boolean,
): Effect.Effect<Plan, AdapterError> => {
  if (sessionId === null) return Effect.succeed({ method: "session/new", params: {} })
  const resume = { method: "session/resume", params: { sessionId } }
  // In version 1, an agent that has replayed nothing has nothing to anchor the next prompt's cursor to.
  const anchors = agent.version === 1 && agent.replays && fields(agent.client.session).cursors
  if (isChecked && anchors) return Effect.succeed({ ...resume, method: "session/load" })
  if (agent.resumes && isChecked) return Effect.succeed(resume)
  if (agent.version === 2) {
    return Effect.succeed({ ...resume, params: { sessionId, replayFrom: { type: "start" } }, proof: "replay" })
  }
  if (agent.replays) return Effect.succeed({ ...resume, method: "session/load", proof: "replay" })
  if (agent.resumes) return Effect.succeed({ ...resume, proof: "refusal" })
  return new AdapterError({ kind: "history", message: CANNOT_RESUME })
}

/**
 * The settings that may fail to take on a wake. The host refuses a mode or a model that has changed, and offers to adopt
 * it. A thinking level belongs to a model, and may be left over from an earlier one.
 */
export const optional = (known: Checkpoint | undefined, { model }: Settings): ReadonlyArray<Controls.Name> => {
  if (known === undefined) return []
  return model === Controls.settings(known.controls).model ? settingNames : ["thinking", "permissionMode"]
}

const NOT_FOUND = -32002

/** Only some agents use ACP's code for a session that they do not have. These are the words of the others. */
const UNKNOWN_SESSION =
  /session .{0,50}not found|no rollout|invalid session|no previous sessions|unknown session|service failure \{"service":"session"/i

export const classify = (failure: AdapterError, error: RpcError | undefined, resumes: boolean): AdapterError => {
  const message = Secrets.without(failure.message, {})
  const of = (kind: AdapterError["kind"]) => new AdapterError({ kind, message, code: failure.code })
  if (!resumes || error === undefined || error.code === null || error.code === AUTH_REQUIRED) return of(failure.kind)
  if (/active.writer/i.test(message)) return of("held")
  return of(error.code === NOT_FOUND || UNKNOWN_SESSION.test(message) ? "history" : failure.kind)
}

export const nameless: Effect.Effect<never, AdapterError> = Effect.fail(
  new AdapterError({ kind: "agent", message: "the agent gave the session no id" }),
)
