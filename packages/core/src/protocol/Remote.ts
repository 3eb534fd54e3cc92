import { connect as connectSocket, type Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as TorporError from "../TorporError.ts"
import * as JsonRpc from "../wire/JsonRpc.ts"
import * as Lines from "../wire/Lines.ts"
import { type Api, makeApi, methods, VERSION } from "./Protocol.ts"

const unavailable = (detail: string) => TorporError.make({ _tag: "Unavailable", detail })

const isReason = Schema.is(TorporError.Reason)

const toError = ({ code, message, data }: JsonRpc.RpcError) => {
  if (isReason(data)) return TorporError.make(data)
  return code === null ? TorporError.gone(message) : unavailable(`The host answered with an error: ${message}`)
}

/** The protocol of the one host that listens on that socket. */
export const connect: (path: string) => Effect.Effect<Api, TorporError.TorporError, Scope.Scope> = Effect.fnUntraced(
  function* (path) {
    const socket = yield* Effect.acquireRelease(
      Effect.sync((): Socket => connectSocket({ path })),
      (socket) => Effect.sync(() => socket.destroy()),
    )
    const peer = JsonRpc.make({ write: (frame) => socket.write(`${JSON.stringify(frame)}\n`), onIncoming: () => {} })
    Lines.read(socket, {
      onFrame: peer.receive,
      onBadLine: (problem) => peer.end(`The host's answer is broken: ${problem}.`),
    })
    socket.on("error", ({ message }) => peer.end(`The host cannot be reached: ${message}.`))
    socket.on("close", () => peer.end("The host went away before it answered."))

    yield* Effect.mapError(peer.request("initialize", { version: VERSION }), toError)
    return makeApi((method, params) =>
      peer.request(methods[method].name, params).pipe(
        Effect.mapError(toError),
        Effect.flatMap((result) =>
          Schema.decodeUnknownEffect(methods[method].result)(result).pipe(
            Effect.mapError(({ message }) => unavailable(`The host's answer is not understood: ${message}`)),
          ),
        ),
      ),
    )
  },
)
