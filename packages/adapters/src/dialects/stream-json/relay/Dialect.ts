/** Stands between a program, such as one on the Agent SDK, and the Claude Code that it believes it has started. */
import { constants } from "node:os"
import { finished } from "node:stream"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import type * as Scope from "effect/Scope"
import { Host } from "@torpor/core/host/Host"
import type { Attempt, TorporError } from "@torpor/core/model/TorporError"
import * as Downstream from "@torpor/core/relay/Downstream"
import type { Client } from "@torpor/core/relay/DropIn"
import * as Handshake from "@torpor/core/relay/Handshake"
import type { Message } from "@torpor/core/relay/Message"
import * as Session from "@torpor/core/relay/Session"
import * as SessionQueue from "@torpor/core/relay/SessionQueue"
import { Store } from "@torpor/core/store/Store"
import { fields } from "@torpor/core/wire/Fields"
import * as Lines from "@torpor/core/wire/Lines"
import * as ClaudeCode from "../ClaudeCode.ts"
import * as Connection from "./Connection.ts"
import type { Context } from "./Context.ts"
import * as Frames from "./Frames.ts"
import * as FromClient from "./FromClient.ts"
import { atStart, type Memory } from "./Memory.ts"
import type { Start, Target } from "./Start.ts"
import * as Threads from "./Threads.ts"
import { writeResult } from "./ToClient.ts"

/** The MCP servers that run in the client, as the names of their tools spell them. */
const clientsServers = ({ handshake }: Context): ReadonlyArray<string> =>
  handshake
    .memory()
    .told.flatMap(([, { params }]) => [
      params.sdkMcpServers ?? [],
      Rec.keys(Rec.filter(fields(params.servers), (server) => fields(server).type === "sdk")),
    ])
    .flat()
    .filter(Predicate.isString)
    .map((name) => name.replace(/[^\w-]/g, "_"))

const refuse = (context: Context, message: Message, why: string): void => {
  if (message.method === "user") writeResult(context, Frames.failedResult(message, why, context.carried.sessionId))
  else if (message.id !== undefined) context.client.write(Frames.refusal(message, why))
}

const toExitCode = (status: number | string): number =>
  typeof status === "number" ? status : 128 + Number(fields(constants.signals)[status] ?? 0)

/** How long an agent has for SIGTERM, before the host's own close takes over. */
const TERMINATION_MS = 2000

/** Runs until the client or its agent has gone, and gives the code that Claude Code would exit with. */
export const run: (
  client: Client<Memory>,
  start: Start,
  target: Target,
) => Attempt<number, Host | Store | Scope.Scope> = Effect.fnUntraced(function* (client, start, target) {
  const host = yield* Host
  const store = yield* Store
  const { memory } = client
  const sessionMemory = memory?.session ?? { thread: yield* Threads.threadFor(host, store, target, start.cwd) }
  const context: Context = {
    start,
    client: Downstream.make(client.output, []),
    session: Session.make(host, store, sessionMemory),
    handshake: Handshake.make(memory?.handshake),
    carried: memory ? { ...memory.carried } : atStart(target.sessionId),
  }
  const { session, handshake, carried } = context
  const queue = yield* SessionQueue.make
  const over = Deferred.makeUnsafe<number | string, TorporError>()
  let loaded: Connection.Loaded | undefined
  const thread = Threads.make(host, context, () => loaded)

  const hooks: Connection.Hooks = {
    isClientsServer: (name) => clientsServers(context).includes(name),
    onLoaded: (now) => void (loaded = now),
    onDeath: (exit) => Deferred.doneUnsafe(over, exit),
  }
  // A spare would be started with neither the client's flags nor its `initialize`.
  const { spare: _, ...adapter } = ClaudeCode.make({ name: Threads.AGENT, command: [start.program], proven: true })
  client.install({ ...adapter, launch: (launch) => Connection.make(context, hooks, launch) })

  /** The first frame starts the agent. If Torpor refuses that start, the drop-in exits, as an agent that cannot start does. */
  const handle = Effect.fnUntraced(function* (message: Message, letNextBegin: () => void) {
    if (!carried.hasStarted) {
      context.greeting = message.method === "initialize" ? message : undefined
      if (context.greeting) handshake.remember("initialize", message)
      yield* Effect.tapError(Threads.begin(host, store, context, thread.wake(message)), (error) =>
        Deferred.fail(over, error),
      )
      if (context.greeting) return
    }
    yield* FromClient.handle(context, thread, message, letNextBegin)
  })

  const enqueue = (message: Message) =>
    queue.add(session, (letNextBegin) =>
      Effect.scoped(handle(message, letNextBegin)).pipe(
        Effect.catch((error) =>
          Effect.sync(() => Deferred.isDoneUnsafe(over) || refuse(context, message, error.message)),
        ),
        Effect.catchDefect((defect) => {
          refuse(context, message, `an internal error: ${String(defect)}`)
          return Effect.logError(`The client's ${message.method} failed`, Cause.die(defect))
        }),
        Effect.asVoid,
      ),
    )

  const reading = Lines.read(client.input, {
    onFrame: (parsed, line) => {
      const frame = fields(parsed)
      if (frame.type !== "control_response") enqueue(Frames.toMessage(frame, line))
      else if (loaded !== undefined) FromClient.onResponse(context, loaded, frame, line)
    },
    onBadLine: (problem) => void process.stderr.write(`torpor: in the client's input, ${problem}\n`),
  })
  const leave = Effect.suspend(() => loaded?.finish ?? Effect.succeed(Number(carried.hasFailed))).pipe(
    Effect.flatMap((status) => Deferred.succeed(over, status)),
    Effect.asVoid,
  )
  finished(client.input, { writable: false }, () => queue.add(session, () => leave))

  yield* client.allowSleep(() =>
    carried.hasStarted && queue.isEmpty() && !reading.isMidLine()
      ? { session: session.remember(), handshake: handshake.memory(), carried }
      : undefined,
  )
  // A signal was meant for the agent.
  const terminate = Effect.suspend(() =>
    loaded?.agent.terminate() ? Effect.timeoutOption(loaded.agent.exit, TERMINATION_MS) : Effect.void,
  )
  return toExitCode(yield* Effect.onInterrupt(Deferred.await(over), () => terminate))
})
