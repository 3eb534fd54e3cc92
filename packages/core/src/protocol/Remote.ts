import { connect as connectSocket, type Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as JsonRpc from "../wire/JsonRpc.ts"
import * as Lines from "../wire/Lines.ts"
import { type Api, makeApi, methods, VERSION } from "./Protocol.ts"

const { unavailable } = TorporError

const isReason = Schema.is(TorporError.Reason)

/** The answer to a line that the host could not read. Nothing says which request that was. */
const isComplaint = Schema.is(Schema.Struct({ id: Schema.Null, error: Schema.Struct({ message: Schema.String }) }))

const explain = ({ code, message, data }: JsonRpc.RpcError) => {
  if (isReason(data)) return TorporError.make(data)
  if (code === null) return TorporError.gone(message)
  const [what] = message.split("\n")
  return unavailable(`The host failed: ${what}. If Torpor was upgraded since it started, \`torpor stop\` ends it.`)
}

const open = (path: string): Attempt<Socket, Scope.Scope> =>
  process.platform === "win32"
    ? Effect.flatMap(
        Effect.promise(() => import("../process/windows/Pipe.ts")),
        (Pipe) => Pipe.connect(path),
      )
    : Effect.acquireRelease(
        Effect.sync(() => connectSocket({ path })),
        (socket) => Effect.sync(() => socket.destroy()),
      )

/** The protocol of the one host that listens on that socket. */
export const connect: (path: string) => Attempt<Api, Scope.Scope> = Effect.fnUntraced(function* (path) {
  const socket = yield* open(path)
  const peer = JsonRpc.make({ write: (frame) => socket.write(`${JSON.stringify(frame)}\n`), onIncoming: () => {} })
  // A host that is not understood, or does not understand, has not gone: another try would fare no better.
  let misunderstanding: TorporError.TorporError | undefined
  const giveUp = (error: TorporError.TorporError) => peer.end((misunderstanding ??= error).message)
  const toError = (error: JsonRpc.RpcError) => misunderstanding ?? explain(error)
  const handlers: Lines.Handlers = {
    onFrame: (frame) =>
      peer.receive(frame) || (isComplaint(frame) && giveUp(TorporError.invalid(`Bad input: ${frame.error.message}.`))),
    onBadLine: (problem) => giveUp(unavailable(`The host's answer is broken: ${problem}.`)),
  }
  // An answer wraps what the host took, so it may be deeper than that.
  Lines.read(socket, handlers, Infinity)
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
})
