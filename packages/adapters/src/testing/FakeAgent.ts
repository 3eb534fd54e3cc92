import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import {
  type Adapter,
  AdapterError,
  type Connection,
  type Launch,
  type Outcome,
  type Report,
  type Session,
  type Signal,
  type Spare,
} from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { MARKER, type Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import type { Answer } from "@torpor/core/model/Event"
import type { Settings } from "@torpor/core/model/Thread"
import type { FakeMachine, Spec } from "./FakeMachine.ts"

type Hook<A = void, Args extends ReadonlyArray<unknown> = []> = (
  connection: FakeConnection,
  ...args: Args
) => Effect.Effect<A, AdapterError>

/** How the agent behaves. Each hook may wait, fail or lie, and may be replaced at any time. */
export interface Script {
  /** Takes the honest report, and returns the one that the host gets. */
  open: Hook<Report, [Report]>
  /** Runs when a message has reached the agent. By default it echoes the text and ends the turn. */
  reply: Hook<void, [text: string]>
  cancel: Hook
  configure: Hook<Settings, [Settings]>
  probe: Hook<ReadonlyArray<Finding>>
  release: Hook<ReadonlyArray<Finding>>
  /** By default the agent exits. */
  transport: Hook
  /** By default it waits for the exit. */
  output: Hook
  persistence: Hook
}

/** An agent that works as it should. */
export const honest: Readonly<Script> = {
  open: (_, report) => Effect.succeed(report),
  reply: (connection, text) =>
    Effect.sync(() => {
      connection.say(`You said: ${text}`)
      connection.endTurn()
    }),
  cancel: (connection) => Effect.sync(() => connection.endTurn({ state: "cancelled" })),
  configure: (_, settings) => Effect.succeed(settings),
  probe: (connection) => Effect.sync(() => connection.work),
  release: () => Effect.succeed([]),
  transport: (connection) => Effect.sync(() => connection.exit()),
  output: (connection) => connection.exited,
  persistence: () => Effect.void,
}

export const failure = (message: string, kind: AdapterError["kind"] = "agent"): Effect.Effect<never, AdapterError> =>
  Effect.fail(new AdapterError({ kind, message }))

/** One launch of the agent, for a spec to play. */
export class FakeConnection {
  readonly launch: Launch
  readonly process: Process
  readonly emit: (signal: Signal) => void
  readonly answers: Array<{ readonly requestId: string; readonly answer: Answer }> = []
  nativeSessionId = ""
  settings: Settings = {}
  /** The message that is being answered. */
  messageId: string | null = null
  /** Whether another program has added to its session. */
  isBehind = false
  /** What the probe finds. */
  work: ReadonlyArray<Finding> = []
  probes = 0
  readonly #machine: FakeMachine
  readonly #exited = Deferred.makeUnsafe<void>()

  constructor(machine: FakeMachine, launch: Launch, process: Process, exitListeners: Array<() => void>) {
    this.#machine = machine
    this.launch = launch
    this.emit = launch.emit
    this.process = process
    exitListeners.push(() => {
      Deferred.doneUnsafe(this.#exited, Effect.void)
      this.emit({ _tag: "Exited", detail: "the agent exited" })
    })
  }

  get exited(): Effect.Effect<void> {
    return Deferred.await(this.#exited)
  }

  say(text: string): void {
    this.emit({ _tag: "Update", update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } } })
  }

  /** Ends the message's turn or, if there is none, the one that the agent began. */
  endTurn(outcome: Outcome = { state: "completed" }): void {
    const { messageId } = this
    this.messageId = null
    this.emit({ _tag: "TurnEnded", messageId, outcome })
  }

  setWork(...work: ReadonlyArray<Finding>): void {
    this.work = work
    this.emit({ _tag: "WorkChanged" })
  }

  /** Starts a server in the agent's group, as an MCP server is. */
  startHelper(spec?: Spec): Process {
    const { pid, marker } = this.process
    const helper = this.#machine.spawn({ name: "helper", parent: pid, group: pid, marker, ...spec })
    this.launch.tree.ownHelpers([helper])
    return helper
  }

  /** Starts a command in a group of its own, as a background shell is. */
  startJob(spec?: Spec): Process {
    const { pid, marker } = this.process
    return this.#machine.spawn({ name: "job", parent: pid, marker, stdin: null, ...spec })
  }

  /** Starts a process that has left the agent's group and lost its parent, as `setsid` does. */
  startDetached(spec?: Spec): Process {
    return this.#machine.spawn({ name: "daemon", marker: this.process.marker, ...spec })
  }

  exit(): void {
    if (this.#machine.processes.get(this.process.pid)?.start === this.process.start)
      this.#machine.exit(this.process.pid)
  }
}

export interface FakeAgent {
  readonly adapter: Adapter
  readonly script: Script
  /** The agent's own history: the texts that each native session has been sent. */
  readonly sessions: Map<string, Array<string>>
  /** The connections whose Scope is still open, the oldest first. */
  readonly connections: Set<FakeConnection>
  /** The open connection of a thread, by the thread's id. It throws if there is none. */
  readonly of: (threadId: string) => FakeConnection
}

export interface Options {
  readonly name?: string
  readonly process?: Spec
  /** Whether all of its sessions live in one process. */
  readonly shared?: boolean
}

const DEFAULTS: Settings = { model: "fake-1", thinking: "medium", permissionMode: "default" }

/** An adapter with no process and no I/O. Its request environment is the variable `ACCOUNT`. */
export const make = (
  machine: FakeMachine,
  { name = "fake", process = {}, shared = false }: Options = {},
): FakeAgent => {
  const script = { ...honest }
  const sessions = new Map<string, Array<string>>()
  const connections = new Set<FakeConnection>()
  let started = 0

  const connect = (fake: FakeConnection): Connection => {
    const evidence = (part: "transport" | "output" | "persistence") =>
      Effect.as(
        Effect.suspend(() => script[part](fake)),
        `${part} confirmed`,
      )
    return {
      open: (session) =>
        Effect.suspend(() => {
          const nativeSessionId = (fake.nativeSessionId = session.resume ?? `${name}-session-${++started}`)
          fake.settings = { ...DEFAULTS, ...session.settings }
          if (session.resume === null) sessions.set(nativeSessionId, [])
          return script.open(fake, { nativeSessionId, cwd: session.cwd, accepted: fake.settings })
        }),
      submit: ({ id, content }) =>
        Effect.suspend(() => {
          if (machine.processes.get(fake.process.pid)?.start !== fake.process.start)
            return failure("the agent has gone")
          const text = content.map((block) => (typeof block.text === "string" ? block.text : "")).join("")
          const length = sessions.get(fake.nativeSessionId)?.push(text)
          fake.messageId = id
          fake.emit({ _tag: "Changed", checkpoint: length })
          return Effect.catch(script.reply(fake, text), ({ message }) =>
            Effect.sync(() => fake.endTurn({ state: "failed", detail: message })),
          )
        }),
      cancel: Effect.suspend(() => script.cancel(fake)),
      answer: (requestId, answer) => Effect.sync(() => void fake.answers.push({ requestId, answer })),
      configure: (changes) =>
        Effect.map(script.configure(fake, { ...fake.settings, ...changes }), (settings) => (fake.settings = settings)),
      isBehind: Effect.sync(() => fake.isBehind),
      probe: Effect.suspend(() => {
        fake.probes++
        return script.probe(fake)
      }),
      release: Effect.suspend(() => script.release(fake)),
      // In a shared process, the transport is only the session's.
      close: {
        transport: shared ? Effect.succeed("the session was closed") : evidence("transport"),
        output: evidence("output"),
        persistence: evidence("persistence"),
      },
    }
  }

  const startProcess = Effect.fnUntraced(function* (tree: ProcessTree, ...exitListeners: Array<() => void>) {
    const onExit = () => exitListeners.forEach((listener) => listener())
    const agent = machine.spawn({ name: "agent", marker: tree.env[MARKER], onExit, ...process })
    const isAlive = () => machine.processes.get(agent.pid)?.start === agent.start
    let latest: FakeConnection | undefined
    yield* tree.ownAgent(agent.pid)
    return {
      fits: () => Effect.sync(isAlive),
      dismiss: Effect.suspend(() =>
        latest ? script.transport(latest) : Effect.sync(() => (isAlive() ? machine.exit(agent.pid) : undefined)),
      ),
      bind: Effect.fnUntraced(function* (launch) {
        const fake = (latest = new FakeConnection(machine, launch, agent, exitListeners))
        connections.add(fake)
        yield* Effect.addFinalizer(() => Effect.sync(() => connections.delete(fake)))
        return connect(fake)
      }),
    } satisfies Spare
  })

  const checkHistory = ({ resume, checkpoint }: Session) =>
    Effect.suspend(() => {
      const history = sessions.get(resume ?? "")
      if (history === undefined) return failure("its history is gone", "history")
      return history.length < Number(checkpoint) ? failure("its history was cut short", "history") : Effect.void
    })

  return {
    script,
    sessions,
    connections,
    of: (threadId) => {
      const found = [...connections].findLast(({ launch }) => launch.session.threadId === threadId)
      if (found === undefined) throw new Error(`Thread ${threadId} has no open connection`)
      return found
    },
    adapter: {
      name,
      proven: true,
      identify: (env) => Effect.succeed({ account: env.ACCOUNT ?? "default" }),
      checkHistory,
      accept: ({ resume, checkpoint }) =>
        Effect.sync(() => {
          const length = sessions.get(resume ?? "")?.length ?? Infinity
          const missing = Number(checkpoint) - length
          return missing > 0 ? { checkpoint: length, note: `The agent has lost ${missing} message(s).` } : undefined
        }),
      shared: shared
        ? {
            program: {
              start: ({ tree, tell }) => startProcess(tree, () => tell({ _tag: "Exited" })),
              lingerMs: () => 30_000,
            },
            isGroup: true,
            mayBeSpare: Effect.succeed(true),
          }
        : undefined,
      launch: (launch) => Effect.flatMap(startProcess(launch.tree), ({ bind }) => bind(launch)),
      spare: ({ session, tree }) =>
        Effect.map(startProcess(tree), (spare) => ({
          ...spare,
          fits: ({ settings }) =>
            Effect.map(spare.fits(), (isAlive) => isAlive && settings.model === session.settings.model),
        })),
    },
  }
}
