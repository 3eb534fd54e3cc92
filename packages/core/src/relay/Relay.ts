/**
 * Stands between one client and the agent that it believes it has started. The agent's process comes and goes, and the client
 * never learns of that. What each message means is its dialect's business.
 */
import { finished, type Readable } from "node:stream"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Spare } from "../adapter/Adapter.ts"
import type { IdleUnload } from "../config/Config.ts"
import type { AdapterError } from "../model/AdapterError.ts"
import type { Owner, SharedProgram } from "../process/Owner.ts"
import * as Lines from "../wire/Lines.ts"
import type { Downstream, Failure } from "./Downstream.ts"
import * as Handshake from "./Handshake.ts"
import * as Message from "./Message.ts"
import * as SessionQueue from "./SessionQueue.ts"
import * as Upstream from "./Upstream.ts"

/** One process of the agent. */
export interface AgentRun extends Upstream.Upstream {
  /** Completes once the client's handshake, such as its `initialize` and login, has been repeated to this process. */
  readonly greeted: Effect.Effect<void, AdapterError>
}

/** What the relay needs to know of a protocol, to run an agent that speaks it. */
export interface Dialect<A extends Spare> {
  /** The parameter by which a message names its session. */
  readonly sessionParam: string
  readonly spawn: Upstream.Spawn
  /** Gives a new process what threads need of it: a way to bind a connection, and to ask it to exit. */
  readonly adopt: (run: AgentRun) => Effect.Effect<A>
  /** Sends a request of the handshake again, as Torpor's own. */
  readonly repeat: (upstream: Upstream.Upstream, request: Message.Message) => Effect.Effect<unknown, AdapterError>
  readonly onMessage: (run: AgentRun, message: Message.Message) => void
  readonly onEnd: (run: AgentRun & A, detail: string) => void
}

export type Handling<A = void> = Effect.Effect<A, Failure, Scope.Scope>

export interface Relay<A extends Spare> {
  readonly program: SharedProgram<AgentRun & A>
  readonly handshake: Handshake.Handshake
  readonly queue: SessionQueue.SessionQueue
  /** The agent's process, if one is running. */
  readonly current: () => AgentRun | undefined
  /** The agent's process, which is started and greeted if need be, and stays until the Scope closes. */
  readonly use: Effect.Effect<AgentRun & A, AdapterError, Scope.Scope>
  /** Handles a message after those before it in that session. If that fails, a request is answered with the failure. */
  readonly enqueue: (session: unknown, message: Message.Message, handle: (letNextBegin: () => void) => Handling) => void
  /** Reads the client's lines. `onLeave` runs when it has no more to say. */
  readonly listen: (input: Readable, handlers: Message.Handlers & { readonly onLeave: () => void }) => void
  /** Whether all that has been read of the client has been handled, and no process runs. */
  readonly isAtRest: () => boolean
}

export interface Options<A extends Spare> {
  readonly owner: Owner
  readonly client: Downstream
  readonly settings: () => IdleUnload
  readonly dialect: Dialect<A>
  /** The handshake from before a sleep. */
  readonly handshake?: Handshake.Memory | undefined
}

/** How long a process that holds no session waits for the next request, unless the idle timeout is shorter. */
const LINGER_MS = 30_000

export const make: <A extends Spare>(options: Options<A>) => Effect.Effect<Relay<A>, never, Scope.Scope> =
  Effect.fnUntraced(function* <A extends Spare>(options: Options<A>) {
    const { owner, client, settings, dialect } = options
    const { sessionParam, spawn } = dialect
    const handshake = Handshake.make(options.handshake)
    const queue = yield* SessionQueue.make
    let reading: Lines.Reading | undefined

    const program: SharedProgram<AgentRun & A> = {
      lingerMs: () => (settings().mode === "enforce" ? Math.min(settings().idleTimeoutMs, LINGER_MS) : Infinity),
      start: Effect.fnUntraced(function* (process) {
        let run: (AgentRun & A) | undefined
        const onMessage = (message: Message.Message) => run && dialect.onMessage(run, message)
        const onEnd = (detail: string) => run && dialect.onEnd(run, detail)
        const upstream = yield* Upstream.make({ process, client, sessionParam, spawn, onMessage, onEnd })
        // A process that refuses the handshake is of no use. The next message starts another.
        const discard = Effect.sync(() => process.tell({ _tag: "Exited" })).pipe(
          Effect.andThen(upstream.agent.close.transport),
        )
        const greet = handshake.repeat((request) => dialect.repeat(upstream, request))
        const greeting = yield* Effect.forkDetach(Effect.onError(greet, () => Effect.exit(discard)))
        const greeted = { ...upstream, greeted: Fiber.join(greeting) }
        return (run = Object.assign(greeted, yield* dialect.adopt(greeted)))
      }),
    }

    const use = Effect.suspend(() => {
      const member = { finding: { kind: "request", detail: "a request is on its way" } } as const
      const leave = ({ tell }: AgentRun["process"]) => Effect.sync(() => tell({ _tag: "Leave", member }))
      return Effect.flatMap(Effect.acquireRelease(owner.enter(program, member), leave), ({ program: run }) =>
        Effect.as(run.greeted, run),
      )
    })

    return {
      program,
      handshake,
      queue,
      use,
      isAtRest: () => queue.isEmpty() && !reading?.isMidLine() && owner.current(program) === undefined,
      current: () => owner.current(program)?.program,
      enqueue: (session, message, handle) =>
        queue.add(session, (letNextBegin) =>
          Effect.scoped(Effect.suspend(() => handle(letNextBegin))).pipe(
            Effect.catch((failure) => Effect.sync(() => client.refuse(message, failure))),
            Effect.catchDefect((defect) => {
              client.refuse(message, { message: `an internal error: ${String(defect)}` })
              return Effect.logError(`The client's ${message.method} failed`, Cause.die(defect))
            }),
          ),
        ),
      listen: (input, handlers) => {
        const onMessage = (message: Message.Message) => {
          client.expect(message)
          handlers.onMessage(message)
        }
        reading = Lines.read(input, {
          onFrame: Message.reader(sessionParam, { ...handlers, onMessage }),
          onBadLine: client.complain,
        })
        finished(input, { writable: false }, handlers.onLeave)
      },
    } satisfies Relay<A>
  })
