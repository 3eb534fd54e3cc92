/** The server that the tabs of `torpor codex` share. It stays while a tab is attached, or while any work goes on. */
import { once } from "node:events"
import { chmod, rm } from "node:fs/promises"
import { createServer } from "node:http"
import { dirname, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { WebSocketServer } from "ws"
import * as Dialect from "@torpor/adapters/dialects/app-server/relay/Dialect"
import * as Tabs from "@torpor/adapters/dialects/app-server/relay/Tabs"
import { type Attempt, unavailable } from "@torpor/core/model/TorporError"
import { makeFolder } from "@torpor/core/protocol/Server"
import { MAX_LINE } from "@torpor/core/wire/Lines"
import { host, startOf } from "./Codex.ts"
import { isListening } from "./CodexTab.ts"

/** How long the server stays after its last visitor. A tab that has just found it needs a moment to attach. */
const LINGER_MS = 10_000
const LOOK_MS = 2000

/** Listens on a socket that only this user can open, and gives the way to ask for how long nobody has been connected. */
const listen = Effect.fnUntraced(function* (path: string, tabs: Tabs.Tabs) {
  const server = createServer()
  let connections = 0
  let lastLeftAt = performance.now()
  server.on("connection", (socket) => {
    connections++
    socket.on("close", () => (connections--, (lastLeftAt = performance.now())))
  })
  new WebSocketServer({ server, maxPayload: MAX_LINE })
    .on("error", () => {})
    .on("connection", (socket) => {
      // A tab that is suspended must neither hold up the others nor fill the memory.
      const tab = tabs.add((text) => (socket.bufferedAmount > MAX_LINE ? socket.terminate() : socket.send(text)))
      socket
        .on("message", (data: Buffer) => tab.receive(data.toString()))
        .on("close", tab.close)
        .on("error", () => {})
    })

  const bind = Effect.tryPromise({
    try: async () => {
      await makeFolder(dirname(path))
      await once(server.listen({ path }), "listening")
      await chmod(path, 0o600)
    },
    catch: (error) => unavailable(`Cannot listen on ${path}: ${String(error)}`),
  })
  // A server that was killed has left its socket behind.
  const replace = Effect.andThen(
    Effect.promise(() => rm(path, { force: true })),
    bind,
  )
  yield* Effect.acquireRelease(
    Effect.catch(bind, (error) => Effect.flatMap(isListening(path), (isTaken) => (isTaken ? error : replace))),
    () => Effect.sync(() => server.close()),
  )
  return () => (connections > 0 ? 0 : performance.now() - lastLeftAt)
})

export const serve = (program: string, socket: string): Attempt<void> =>
  host(
    Effect.fnUntraced(function* ({ install }) {
      // The first tab's folder may be removed while the server stays.
      if (process.env.CODEX_HOME) process.env.CODEX_HOME = resolve(process.env.CODEX_HOME)
      const { command, env } = startOf(program, ["app-server"])
      const tabs = Tabs.make()
      const { exit, isNeeded } = yield* Dialect.serve({ ...tabs, install }, { command, env, cwd: "/" })
      const aloneForMs = yield* listen(socket, tabs)
      const untilUnneeded = Effect.gen(function* () {
        while (aloneForMs() < LINGER_MS || (yield* isNeeded) || aloneForMs() < LINGER_MS) yield* Effect.sleep(LOOK_MS)
      })
      yield* Effect.raceFirst(exit, untilUnneeded)
    }),
    unavailable,
  )
