/** All that the proxy needs to go on after a sleep. */
import * as Schema from "effect/Schema"
import { Agent } from "@torpor/core/config/Config"
import * as Handshake from "@torpor/core/relay/Handshake"
import * as Session from "@torpor/core/relay/Session"
import { Fields } from "@torpor/core/wire/Fields"
import type { Context } from "./Context.ts"

export const Memory = Schema.Struct({
  /** The agent as the config gave it at the start. A proxy that stays awake does not look it up again either. */
  command: Schema.Array(Schema.String),
  agent: Schema.Struct({
    name: Schema.String,
    proven: Schema.Boolean,
    idleEvidence: Schema.optional(Agent.fields.idleEvidence.schema),
  }),
  /** The parameters of the editor's `initialize`, and the agent's answer. */
  initialize: Schema.Struct({ params: Fields, answer: Fields }),
  handshake: Handshake.Memory,
  sessions: Schema.Array(
    Schema.Struct({
      session: Session.Memory,
      editorId: Schema.optional(Schema.String),
      setup: Fields,
      controls: Fields,
    }),
  ),
})
export type Memory = typeof Memory.Type

/** The editor may yet answer a request of an agent that has died, and only this process knows that answer for a late one. */
export const take = (
  { agent, relay, asks, editorSessions }: Context,
  start: Pick<Memory, "command" | "initialize">,
): Memory | undefined => {
  if (!relay.isAtRest() || !asks.isEmpty()) return undefined
  const sessions = Array.from(editorSessions.values(), ({ remember, editorId, setup, controls }) => {
    return { session: remember(), editorId, setup, controls }
  })
  return { ...start, agent, handshake: relay.handshake.memory(), sessions }
}

export const restore = ({ host, store, editorSessions }: Context, { sessions }: Memory): void => {
  for (const { session, editorId, ...kept } of sessions) {
    editorSessions.set(session.thread, { ...Session.make(host, store, session), editorId, ...kept })
  }
}
