/** An agent's requests for permission, where Torpor is the client. */
import type { RequestPermissionResponse } from "@agentclientprotocol/sdk"
import * as Effect from "effect/Effect"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { Request } from "@torpor/core/model/Event"
import { Code, type Id, type Incoming, type Peer } from "@torpor/core/wire/JsonRpc"
import * as Waiting from "../../wire/Waiting.ts"
import { type Always, type Ask, ofKind, type Option } from "./Always.ts"
import { fields } from "./Wire.ts"

export const METHOD = "session/request_permission"

/** A request for permission as a thread shows it. */
export const describe = (id: string, { title, input }: Ask): Request => ({ id, kind: "approval", title, input })

export const response = (option: Option | undefined): RequestPermissionResponse => ({
  outcome: option === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId: option.id },
})

export interface Approvals {
  /** Answers every other request of the agent's with "method not found". */
  readonly receive: (incoming: Incoming) => void
  /** No decision ever picks an option that allows more than it does. */
  readonly answer: Connection["answer"]
  /** ACP has the client answer all that waits when it cancels a turn. */
  readonly cancel: () => void
}

const cannotAllow = (ask: Ask): AdapterError => {
  const always = ofKind(ask, "allow_always")
  const message = always
    ? `the agent offers no way to allow "${ask.title}" only once; answer with --always ("${always.name}"), or deny it`
    : `the agent offers no way to allow "${ask.title}"`
  return new AdapterError({ kind: "invalid", message })
}

interface Pending {
  readonly id: Id
  readonly ask: Ask
}

export const make = (peer: Peer, emit: Launch["emit"], always: Always): Approvals => {
  const waiting = Waiting.make<Pending>(emit)

  const respond = (pending: Pending | undefined, option?: Option) =>
    pending && peer.respond(pending.id, response(option))
  const withdraw = (requestId: string) => respond(waiting.withdraw(requestId))

  return {
    receive: ({ id, method, params: raw }) => {
      const params = fields(raw)
      if (method === "$/cancel_request") return withdraw(String(params.requestId))
      if (id === undefined) return
      if (method !== METHOD) return peer.reject(id, { code: Code.method, message: "Method not found" })
      const ask = always.read(params)
      const covered = always.covered(ask)
      if (covered !== undefined) return peer.respond(id, response(covered))
      const offer = always.offer(ask)
      waiting.add({ ...describe(String(id), ask), ...(offer && { always: offer.label }) }, { id, ask })
    },
    answer: (requestId, { decision }) =>
      Effect.suspend(() => {
        const ask = waiting.all.get(requestId)?.ask
        if (ask === undefined) return Effect.void
        if (decision === "deny") return Effect.succeed(respond(waiting.take(requestId), ofKind(ask, "reject_once")))
        const option = (decision === "always" ? always.offer(ask)?.take() : undefined) ?? ofKind(ask, "allow_once")
        return option === undefined ? cannotAllow(ask) : Effect.succeed(respond(waiting.take(requestId), option))
      }),
    cancel: () => [...waiting.all.keys()].forEach(withdraw),
  }
}
