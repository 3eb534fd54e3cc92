/** Which of the editor's requests each new process of the agent must be sent again: `initialize`, the login, and providers. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import type { Handshake } from "@torpor/core/relay/Handshake"
import type { Message } from "@torpor/core/relay/Message"
import type { Upstream } from "@torpor/core/relay/Upstream"
import * as RpcAgent from "../../../wire/RpcAgent.ts"
import type { Profile } from "../Profile.ts"
import { secrets } from "../Wire.ts"

const isLogin = (method: string): boolean => method === "authenticate" || method === "auth/login"

const isLogout = (method: string): boolean => /^(auth\/|authentication\/)?logout$/.test(method)

export const subjectOf = ({ method, params }: Message): string | undefined => {
  if (method === "initialize") return method
  if (isLogin(method) || isLogout(method)) return "login"
  return /^providers\/(set|disable)$/.test(method) ? `provider ${String(params.providerId)}` : undefined
}

/** Takes note of a request that the agent has granted. */
export const granted = (handshake: Handshake, profile: Profile, request: Message): void => {
  const { method, params } = request
  const subject = subjectOf(request)
  if (isLogout(method) || (isLogin(method) && profile.savesLogin?.(params))) handshake.forget("login")
  else if (subject !== undefined) handshake.remember(subject, request)
}

/** A browser that a login opens is the user's, and must not be taken for one of the agent's helpers. */
export const beforeSending = ({ process }: Upstream, { method }: Message): Effect.Effect<void> =>
  isLogin(method) ? process.tree.beginWork : Effect.void

export const repeat = (upstream: Upstream, request: Message, env: Env): Effect.Effect<unknown, AdapterError> => {
  const { method, params } = request
  const client = RpcAgent.client(upstream.peer, secrets(env, params))
  return Effect.andThen(beforeSending(upstream, request), client.request(method, params, Schema.Unknown))
}
