/**
 * A private socket, made of a named pipe. Any user of the machine can list the names of pipes, and take one that is free. So a
 * host picks a new name at each start, and writes it to a file in the socket's place, with two keys. The client sends one,
 * and tells nothing more until the host has answered with the other.
 */
import { randomBytes, timingSafeEqual } from "node:crypto"
import { once } from "node:events"
import { mkdir, readFile, rm, writeFile } from "node:fs/promises"
import { connect as connectPipe, createServer, type Socket } from "node:net"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Attempt, gone, unavailable } from "../../model/TorporError.ts"

const KEY_LENGTH = 32
const Key = Schema.String.check(Schema.isPattern(/^[\da-f]{32}$/))
const Address = Schema.fromJsonString(Schema.Struct({ pipe: Schema.String, clientKey: Key, hostKey: Key }))

/** Whoever has taken a dead host's pipe may also stay silent. */
const KEY_MS = 10_000

const random = () => randomBytes(KEY_LENGTH / 2).toString("hex")

/** Whether the first bytes from the other end are this key. What follows them stays unread. */
const receives = (socket: Socket, key: string): Promise<boolean> =>
  new Promise((resolve) => {
    const read = () => {
      const given: Buffer | null = socket.read(KEY_LENGTH)
      if (given === null) return
      socket.off("readable", read)
      resolve(given.length === KEY_LENGTH && timingSafeEqual(given, Buffer.from(key)))
    }
    const refuse = () => resolve(false)
    socket.on("readable", read).on("error", refuse).on("close", refuse)
  })

/** Listens until the Scope closes, and passes on each client that has the key. */
export const listen = (file: string, onClient: (socket: Socket) => void): Attempt<void, Scope.Scope> => {
  const address = { pipe: `\\\\.\\pipe\\torpor-${random()}`, clientKey: random(), hostKey: random() }
  const admit = async (socket: Socket) => {
    if (!(await receives(socket, address.clientKey))) return socket.destroy()
    socket.write(address.hostKey)
    return onClient(socket)
  }
  // A client that cannot be accepted is turned away, and the host goes on.
  const server = createServer((socket) => void admit(socket)).on("error", () => {})
  const open = Effect.tryPromise({
    try: async () => {
      await once(server.listen(address.pipe), "listening")
      await mkdir(dirname(file), { recursive: true })
      await writeFile(file, JSON.stringify(address))
    },
    catch: (error) => unavailable(`Cannot listen on ${file}: ${String(error)}`),
  })
  const close = Effect.tryPromise(() => rm(file, { force: true }).finally(() => server.close()))
  return Effect.andThen(
    Effect.addFinalizer(() => Effect.ignore(close, { log: "Debug" })),
    Effect.uninterruptible(open),
  )
}

/** The connection to the host that wrote that file. Whoever has taken a dead host's pipe counts as no host. */
export const connect: (file: string) => Attempt<Socket, Scope.Scope> = Effect.fnUntraced(function* (file) {
  const noHost = gone(`The host cannot be reached: none listens on ${file}.`)
  const { pipe, clientKey, hostKey } = yield* Effect.tryPromise(() => readFile(file, "utf8")).pipe(
    Effect.flatMap(Schema.decodeEffect(Address)),
    Effect.mapError(() => noHost),
  )
  const socket = yield* Effect.acquireRelease(
    Effect.sync(() => connectPipe(pipe)),
    (socket) => Effect.sync(() => socket.destroy()),
  )
  socket.write(clientKey)
  const isHost = yield* Effect.timeoutOrElse(
    Effect.promise(() => receives(socket, hostKey)),
    { duration: KEY_MS, orElse: () => noHost },
  )
  return isHost ? socket : yield* noHost
})
