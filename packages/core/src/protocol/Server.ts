import { existsSync } from "node:fs"
import { chmod, lstat, mkdir, rm } from "node:fs/promises"
import { once } from "node:events"
import { createServer, type Socket } from "node:net"
import { dirname } from "node:path"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as FileChange from "../config/FileChange.ts"
import * as Shell from "../model/Shell.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as JsonRpc from "../wire/JsonRpc.ts"
import * as Lines from "../wire/Lines.ts"
import { type Api, decodeParams, type Method, methods, VERSION } from "./Protocol.ts"

const { Code, RpcError } = JsonRpc

/** The code of every `TorporError`. The error's `data` is its reason. */
const TORPOR_ERROR = -32000

const byWireName = new Map(Record.keys(methods).map((method) => [methods[method].name, method]))

const fail = (code: number) => (error: TorporError.TorporError) =>
  new RpcError({ code, message: error.message, data: error.reason })

const dispatch = <M extends Method>(api: Api, method: M, raw: unknown) =>
  decodeParams(method, raw).pipe(
    Effect.mapError(fail(Code.params)),
    Effect.flatMap((params) => Effect.mapError(api[method](params), fail(TORPOR_ERROR))),
  )

const converse = Effect.fnUntraced(function* (api: Api, socket: Socket) {
  const requests = yield* FiberSet.make()
  const waiting = yield* Queue.unbounded<JsonRpc.Incoming, Cause.Done>()
  const drained = Latch.makeUnsafe(true)
  let initialized = false

  const answer = ({ method, params }: JsonRpc.Incoming): Effect.Effect<unknown, JsonRpc.RpcError> => {
    if (method === "initialize") {
      initialized = Predicate.hasProperty(params, "version") && params.version === VERSION
      if (initialized) return Effect.succeed({ version: VERSION, pid: process.pid })
      // Such a client cannot ask it to stop either.
      const { pid } = process
      const detail = `The host with pid ${pid} speaks version ${VERSION} of the protocol only. ${Shell.kill(pid)} ends it.`
      return fail(Code.request)(TorporError.unavailable(detail))
    }
    if (!initialized) return new RpcError({ code: Code.request, message: "Call `initialize` first." })
    const known = byWireName.get(method)
    if (known === undefined) return new RpcError({ code: Code.method, message: `There is no method "${method}".` })
    return dispatch(api, known, params)
  }

  const peer = JsonRpc.make({
    // A client that does not read its answers is not read either, and what it has asked already waits.
    write: (frame) => {
      if (!socket.writable || socket.write(`${JSON.stringify(frame)}\n`)) return
      socket.pause()
      drained.closeUnsafe()
    },
    onIncoming: (incoming) => Queue.offerUnsafe(waiting, incoming),
  })
  const begin = (incoming: JsonRpc.Incoming) => {
    const { id } = incoming
    const defect = (defect: unknown) =>
      Effect.andThen(
        Effect.logError("A request failed", Cause.die(defect)),
        new RpcError({ code: null, message: String(defect) }),
      )
    const reply = Effect.match(Effect.catchDefect(answer(incoming), defect), {
      onSuccess: (result) => id !== undefined && peer.respond(id, result),
      onFailure: (error) => id !== undefined && peer.reject(id, error),
    })
    // One request a turn of the event loop, so that an unread answer is noticed before many more are made.
    return Effect.andThen(FiberSet.run(requests, reply, { startImmediately: true }), Effect.yieldNow)
  }
  Lines.read(socket, {
    onFrame: (frame) =>
      peer.receive(frame) || peer.reject(null, { code: Code.request, message: "That is no request." }),
    onBadLine: (message) => peer.reject(null, { code: Code.parse, message }),
  })

  yield* Effect.addFinalizer(() => Effect.sync(() => socket.end().unref()))
  const closed = Effect.callback<void>((resume) => void socket.on("close", () => resume(Effect.void)))
  socket.on("error", () => {}).on("end", () => Queue.endUnsafe(waiting))
  socket.on("drain", () => {
    socket.resume()
    drained.openUnsafe()
  })
  // A client may close its half after the last request, and still wait for the answers.
  const answered = Stream.fromQueue(waiting).pipe(
    Stream.runForEach((incoming) => Effect.andThen(drained.await, () => begin(incoming))),
    Effect.andThen(FiberSet.awaitEmpty(requests)),
  )
  yield* Effect.raceFirst(closed, answered)
}, Effect.scoped)

/** Long enough for `rm -r` to finish. It would fail on a folder in which the socket had come back. */
const RELISTEN_MS = 200

/** Makes the socket's folder, for its owner alone. In /tmp, another user may have made one of that name first. */
export const makeFolder = async (folder: string): Promise<void> => {
  await mkdir(folder, { recursive: true, mode: 0o700 })
  const stats = await lstat(folder)
  if (!stats.isDirectory() || stats.uid !== process.getuid?.()) throw new Error(`${folder} is not a folder of yours`)
  await chmod(folder, 0o700)
}

/**
 * Serves the protocol on a socket that only its owner can open, until the Scope closes. The path and its folder must be
 * the caller's. If either is removed, it is made again.
 */
export const serve: (api: Api, path: string) => Attempt<void, Scope.Scope> = Effect.fnUntraced(function* (api, path) {
  const run = yield* FiberSet.makeRuntime()
  const onClient = (socket: Socket) => void run(converse(api, socket))
  if (process.platform === "win32") {
    return yield* (yield* Effect.promise(() => import("../process/windows/Pipe.ts"))).listen(path, onClient)
  }
  const server = createServer({ allowHalfOpen: true }, onClient)
  // With no descriptor left, one client is turned away, and the host goes on.
  server.on(
    "error",
    ({ message }) => server.listening && run(Effect.logWarning(`A client was not accepted: ${message}`)),
  )
  const folder = dirname(path)
  const listen = Effect.tryPromise({
    try: async () => {
      await makeFolder(folder)
      await rm(path, { force: true })
      await once(server.listen({ path }), "listening")
      await chmod(path, 0o600)
    },
    catch: (error) => TorporError.unavailable(`Cannot listen on ${path}: ${String(error)}`),
  }).pipe(Effect.uninterruptible)

  const listenAgain = Effect.gen(function* () {
    yield* Effect.scoped(Effect.flatMap(FileChange.next(path), (changed) => (existsSync(path) ? changed : Effect.void)))
    yield* Effect.sleep(RELISTEN_MS)
    // Whoever removes all of Torpor's state wants to start anew, and a new host may have taken the path already.
    if (!existsSync(dirname(folder))) return yield* TorporError.unavailable(`${dirname(folder)} was removed.`)
    if (existsSync(path)) return
    // Clients that are connected stay so.
    server.close()
    yield* Effect.andThen(listen, Effect.logInfo("listening again, since the socket was removed"))
  })

  yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
  yield* listen
  yield* Effect.forever(listenAgain).pipe(
    Effect.catch((error) => Effect.logWarning("The host's socket will not be made again", Cause.fail(error))),
    Effect.forkScoped,
  )
})
