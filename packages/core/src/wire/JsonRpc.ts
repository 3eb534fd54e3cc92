import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Fields } from "./Fields.ts"
import * as Pending from "./Pending.ts"

export const Code = { parse: -32700, request: -32600, method: -32601, params: -32602, internal: -32603 } as const

/** An error response, or with the code `null`, the end of the transport. */
export class RpcError extends Data.TaggedError("RpcError")<{
  readonly code: number | null
  readonly message: string
  readonly data?: unknown
}> {}

export type Id = string | number

export interface Incoming {
  /** Absent in a notification. */
  readonly id?: Id
  readonly method: string
  readonly params: unknown
}

/** One end of a JSON-RPC 2.0 conversation, in which both sides may ask. It knows no transport. */
export interface Peer {
  readonly request: (method: string, params?: unknown) => Effect.Effect<unknown, RpcError>
  /** Like `request`, but `settle` runs as the response is read: before any frame that follows it. */
  readonly call: (method: string, params: unknown, settle: Pending.Settle<unknown, RpcError>) => void
  readonly notify: (method: string, params?: unknown) => void
  readonly respond: (id: Id, result: unknown) => void
  readonly reject: (id: Id | null, error: Pick<RpcError, "code" | "message" | "data">) => void
  /** Takes one frame from the transport. Returns false if it is no request, notification or awaited response. */
  readonly receive: (frame: unknown) => boolean
  /** The transport has ended: every open and later request fails. */
  readonly end: (why: string) => void
}

const isFailure = Schema.is(
  Schema.Struct({ code: Schema.Number, message: Schema.String, data: Schema.optionalKey(Schema.Unknown) }),
)

export const isId = (id: unknown): id is Id => Predicate.isString(id) || Predicate.isNumber(id)

const Frame = Schema.Struct({ jsonrpc: Schema.String })
const decodeLine = Schema.decodeOption(Schema.fromJsonString(Schema.Union([Frame, Schema.NonEmptyArray(Frame)])))

/** Whether a line is a JSON-RPC frame, or a batch of them. */
export const isLine = (line: string): boolean => Option.isSome(decodeLine(line))

/** What a response says. */
export const outcomeOf = ({ result, error }: Fields): Exit.Exit<unknown, RpcError> => {
  if (Predicate.isNullish(error)) return Exit.succeed(result)
  return Exit.fail(
    new RpcError(isFailure(error) ? error : { code: Code.internal, message: "a malformed error", data: error }),
  )
}

export const make = (options: {
  readonly write: (frame: object) => void
  readonly onIncoming: (incoming: Incoming) => void
}): Peer => {
  const pending = Pending.make<unknown, RpcError>()
  const write = (frame: object) => options.write({ jsonrpc: "2.0", ...frame })
  return {
    request: (method, params) => pending.request((id) => write({ id, method, params })),
    call: (method, params, settle) => void pending.call((id) => write({ id, method, params }), settle),
    notify: (method, params) => write({ method, params }),
    respond: (id, result) => write({ id, result: result ?? null }),
    reject: (id, { code, message, data }) => write({ id, error: { code: code ?? Code.internal, message, data } }),
    receive: (frame) => {
      if (!Predicate.isObject(frame)) return false
      const { id, method, params } = frame
      if (Predicate.isString(method)) {
        options.onIncoming(isId(id) ? { id, method, params } : { method, params })
        return true
      }
      return pending.settle(id, outcomeOf(frame))
    },
    end: (message) => pending.end(new RpcError({ code: null, message })),
  }
}
