/** Control requests, which both sides of the stream may make. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import { type Fields, fields, text } from "@torpor/core/wire/Fields"
import * as Pending from "@torpor/core/wire/Pending"

export interface Control {
  readonly request: (subtype: string, params?: Fields) => Effect.Effect<Fields, AdapterError>
  /** Like `request`, but `settle` runs as the answer is read: before any frame that follows it. */
  readonly call: (subtype: string, settle: Pending.Settle<Fields, AdapterError>, params?: Fields) => void
  readonly respond: (id: string, response: Fields) => void
  readonly reject: (id: string, error: string) => void
  /** Takes the body of a `control_response`. */
  readonly receive: (response: Fields) => void
  /** The agent has gone: every open and later request fails. */
  readonly end: (error: AdapterError) => void
}

/** For a request that some versions of Claude Code do not know. A refusal becomes an empty answer. */
export const orNothing = (request: Effect.Effect<Fields, AdapterError>): Effect.Effect<Fields, AdapterError> =>
  Effect.catchIf(
    request,
    ({ kind }) => kind === "invalid",
    () => Effect.succeed({}),
  )

export const make = (write: (frame: Fields) => void): Control => {
  const pending = Pending.make<Fields, AdapterError>()
  const ask = (request: Fields) => (id: string) => write({ type: "control_request", request_id: id, request })
  const answer = (response: Fields) => write({ type: "control_response", response })
  return {
    request: (subtype, params) => pending.request(ask({ subtype, ...params })),
    call: (subtype, settle, params) => void pending.call(ask({ subtype, ...params }), settle),
    respond: (id, response) => answer({ subtype: "success", request_id: id, response }),
    reject: (id, error) => answer({ subtype: "error", request_id: id, error }),
    receive: ({ request_id, subtype, response, error }) => {
      const message = `Claude Code refused: ${text(error) ?? "no reason given"}`
      const refusal = () => Exit.fail(new AdapterError({ kind: "invalid", message }))
      pending.settle(request_id, subtype === "success" ? Exit.succeed(fields(response)) : refusal())
    },
    end: pending.end,
  }
}
