/** An agent that speaks JSON-RPC on stdio. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import type { Env } from "@torpor/core/model/Thread"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"

/** Picks the kind of an error response. By default it is `agent`. */
export type Classify = (error: JsonRpc.RpcError) => AdapterError["kind"]

/** Requests whose results are checked, and whose errors hold no credential. */
export interface Client {
  readonly request: <A>(
    method: string,
    params: unknown,
    result: Schema.Decoder<A>,
    classify?: Classify,
  ) => Effect.Effect<A, AdapterError>
  /** Like `request`, but `settle` runs as the response is read: before any frame that follows it. */
  readonly call: <A>(
    method: string,
    params: unknown,
    result: Schema.Decoder<A>,
    settle: (exit: Exit.Exit<A, AdapterError>, error?: JsonRpc.RpcError) => void,
  ) => void
}

export interface RpcAgent extends Client {
  readonly process: AgentProcess.AgentProcess
  readonly peer: JsonRpc.Peer
}

export interface Options extends Omit<AgentProcess.Options, "onFrame"> {
  /** A request or a notification of the agent's. A request must be answered through `peer`. */
  readonly onIncoming: (incoming: JsonRpc.Incoming) => void
}

const oneLine = (text: string): string => text.replace(/\s+/g, " ").slice(0, 400)

const inWords = (data: unknown): string =>
  Predicate.isObjectKeyword(data)
    ? Object.entries(data)
        .map(([name, value]) => (Array.isArray(data) ? inWords(value) : `${name}: ${inWords(value)}`))
        .join(", ")
    : String(data)

/** An error in words. Many agents say only "Internal error", and put the cause in `data`. */
export const describe = ({ message, data }: JsonRpc.RpcError, env: Env): string =>
  oneLine(AgentProcess.redact(data === undefined || data === null ? message : `${message} (${inWords(data)})`, env))

export const client = (peer: Pick<JsonRpc.Peer, "request" | "call">, env: Env): Client => {
  const failure = (method: string, error: JsonRpc.RpcError, classify?: Classify) =>
    error.code === null
      ? new AdapterError({ kind: "agent", message: error.message })
      : new AdapterError({
          kind: classify?.(error) ?? "agent",
          message: `${method} failed: ${describe(error, env)}`,
          code: error.code,
        })

  const decode = <A>(method: string, result: Schema.Decoder<A>, value: unknown): Exit.Exit<A, AdapterError> =>
    Exit.mapError(Schema.decodeUnknownExit(result)(value), (error) => {
      const message = `the answer to ${method} was not understood: ${oneLine(AgentProcess.redact(error.message, env))}`
      return new AdapterError({ kind: "agent", message })
    })

  return {
    request: (method, params, result, classify) =>
      peer.request(method, params).pipe(
        Effect.mapError((error) => failure(method, error, classify)),
        Effect.flatMap((value) => decode(method, result, value)),
      ),
    call: (method, params, result, settle) =>
      peer.call(method, params, (exit) => {
        if (Exit.isSuccess(exit)) return settle(decode(method, result, exit.value))
        const error = Option.getOrUndefined(Cause.findErrorOption(exit.cause))
        settle(Exit.failCause(Cause.map(exit.cause, (error) => failure(method, error))), error)
      }),
  }
}

/** Starts the agent. When it ends, every open request fails with its last words, and then `onEnd` runs. */
export const spawn: (options: Options) => Effect.Effect<RpcAgent, AdapterError, Scope.Scope> = Effect.fnUntraced(
  function* (options: Options) {
    let write: (frame: object) => void = () => {}
    const peer = JsonRpc.make({ write: (frame) => write(frame), onIncoming: options.onIncoming })
    const process = yield* AgentProcess.spawn({
      ...options,
      onFrame: peer.receive,
      onEnd: (detail) => {
        peer.end(detail)
        options.onEnd(detail)
      },
    })
    write = process.write
    return { ...client(peer, options.env), process, peer }
  },
)
