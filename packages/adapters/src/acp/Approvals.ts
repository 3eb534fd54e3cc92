/** An agent's requests for permission, where Torpor is the client. */
import type { PermissionOptionKind, RequestPermissionResponse } from "@agentclientprotocol/sdk"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Answer, Request } from "@torpor/core/model/Event"
import { Code, type Id, type Incoming, type Peer } from "@torpor/core/wire/JsonRpc"
import { type Fields, fields, list, text } from "./Wire.ts"
import type { Work } from "./Work.ts"

export const METHOD = "session/request_permission"

/** A request for permission as a thread shows it. The tool call in it may hold only what has changed. */
export const describe = (id: string, params: Fields, call: Work["call"]): Request => {
  const tool = fields(params.toolCall ?? fields(params.subject).toolCall)
  const known = call(tool.toolCallId)
  const title = text(params.title) ?? text(tool.title) ?? known?.title ?? "a tool call"
  return { id, kind: "approval", title, input: tool.rawInput ?? known?.input ?? params.subject ?? {} }
}

/** No decision ever picks an option that allows more than it does. */
const kinds: Record<Answer["decision"], ReadonlyArray<PermissionOptionKind>> = {
  allow: ["allow_once"],
  always: ["allow_always", "allow_once"],
  deny: ["reject_once"],
}

export interface Approvals {
  /** Answers every other request of the agent's with "method not found". */
  readonly receive: (incoming: Incoming) => void
  readonly answer: (requestId: string, answer: Answer) => void
  /** ACP has the client answer all that waits when it cancels a turn. */
  readonly cancel: () => void
}

export const make = (peer: Peer, emit: Launch["emit"], call: Work["call"]): Approvals => {
  const waiting = new Map<string, { readonly id: Id; readonly options: ReadonlyArray<Fields> }>()

  const respond = (requestId: string, wanted: ReadonlyArray<PermissionOptionKind>) => {
    const request = waiting.get(requestId)
    if (request === undefined) return
    waiting.delete(requestId)
    const [optionId] = wanted.flatMap((kind) => text(request.options.find((_) => _.kind === kind)?.optionId) ?? [])
    const response: RequestPermissionResponse = {
      outcome: optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId },
    }
    peer.respond(request.id, response)
  }
  const withdraw = (requestId: string) => {
    if (waiting.has(requestId)) emit({ _tag: "Withdrawn", requestId })
    respond(requestId, [])
  }

  return {
    receive: ({ id, method, params: raw }) => {
      const params = fields(raw)
      if (method === "$/cancel_request") return withdraw(String(params.requestId))
      if (id === undefined) return
      if (method !== METHOD) return peer.reject(id, { code: Code.method, message: "Method not found" })
      waiting.set(String(id), { id, options: list(params.options) })
      emit({ _tag: "Requested", request: describe(String(id), params, call) })
    },
    answer: (requestId, { decision }) => respond(requestId, kinds[decision]),
    cancel: () => [...waiting.keys()].forEach(withdraw),
  }
}
