/** Claude Code's terminal UI as a drop-in. A tab has one thread, which a key wakes. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import { Host } from "@torpor/core/host/Host"
import { type Thread, ThreadId } from "@torpor/core/model/Thread"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"
import type { Client, DropIn } from "@torpor/core/relay/DropIn"
import * as Session from "@torpor/core/relay/Session"
import * as Takeover from "@torpor/core/relay/Takeover"
import { Store } from "@torpor/core/store/Store"
import * as Arguments from "../../agents/claude/Arguments.ts"
import { configFolder } from "../../agents/claude/Identity.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Display from "./Display.ts"
import * as Launcher from "./Launcher.ts"
import * as Relaunch from "./Relaunch.ts"
import * as Terminal from "./Terminal.ts"

const Memory = Schema.Struct({ thread: ThreadId, terminal: Terminal.Memory, carried: Relaunch.Carried })
export type Memory = typeof Memory.Type

export interface Options extends Launcher.Command {
  /** Says something to the user, once the terminal is theirs again. */
  readonly remark: (text: string) => Effect.Effect<void>
}

/** How often a tab asks again for a thread that another host is working in. */
const RETRY_MS = 1000
const INTERRUPTED = 130

const isBusy = ({ reason }: TorporError) => reason._tag === "Blocked" || reason._tag === "Elsewhere"

const serve = Effect.fnUntraced(function* (options: Options, client: Client<Memory>) {
  const { env, cwd, args, remark } = options
  const host = yield* Host
  const store = yield* Store
  const given = Arguments.parse(args)
  let thread = client.memory?.thread
  let whyNotManaged: string | undefined
  yield* Effect.addFinalizer(() => (whyNotManaged === undefined ? Effect.void : remark(whyNotManaged)))

  const terminal = yield* Terminal.make(client.input, client.memory?.terminal)
  const fork = yield* FiberSet.makeRuntime()

  /** `/resume` can bring a tab to a session that another thread has too. Only one of them may be loaded. */
  const unloadOthers = Effect.fnUntraced(function* (sessionId: string, own: ThreadId | undefined) {
    for (const other of yield* store.inUse) {
      if (other.nativeSessionId === sessionId && other.id !== own) yield* Takeover.take(host, other.id)
    }
  }, Effect.scoped)

  // By then the agent has the session. If the other stays blocked, both have it, and Claude Code warns of that.
  const onMove = (sessionId: string) =>
    void unloadOthers(sessionId, thread).pipe(
      Effect.retry({ while: isBusy, schedule: Schedule.spaced(RETRY_MS), times: 30 }),
      Effect.ignore({ log: "Debug" }),
      fork,
    )
  const launcher = Launcher.make({ ...options, terminal, carried: client.memory?.carried, onMove })

  const threadOf = (sessionId: string | undefined) =>
    sessionId === undefined
      ? Effect.undefined
      : Effect.map(Session.threadOf(host, store, { agent: Launcher.AGENT, sessionId }), (found) =>
          found?.nativeSessionId === sessionId ? found : undefined,
        )

  /** A thread that has had no message is removed while it is unloaded, and a user may remove any. */
  const newThread = Effect.suspend(() => {
    const { sessionId, settings } = launcher.carried()
    const isSaved = sessionId !== undefined && Transcript.locate({ folder: configFolder(env, cwd), cwd, sessionId })
    const resumed = isSaved ? { nativeSessionId: sessionId } : {}
    return host.start({ agent: Launcher.AGENT, cwd, another: true, settings, ...resumed })
  })

  const load = Effect.fnUntraced(function* (known: Thread | undefined, adapter: Adapter, cause: string) {
    client.install(adapter)
    const id = known?.id ?? (yield* newThread).id
    yield* Takeover.take(host, id)
    // An editor may have had it meanwhile.
    // At the first start, it moves to the folder in which the user has resumed it.
    yield* host.move({ thread: id, agent: Launcher.AGENT, cwd: thread === undefined ? cwd : undefined })
    // With an alias, a thread is removed if it never gets a message.
    if (known === undefined) yield* host.alias({ thread: id, editorId: id })
    thread = id
    const [record] = yield* store.find(id)
    if (record?.nativeSessionId) yield* unloadOthers(record.nativeSessionId, id)
    yield* launcher.whileLoading(record, host.wake({ thread: id, cause }))
  }, Effect.scoped)

  /** With `--continue` or its picker, only the agent knows which session it goes on with. It starts first, and its thread joins it. */
  const joinLater = Effect.gen(function* () {
    const ahead = yield* Effect.mapError(launcher.startAhead(host.owner), ({ message }) =>
      invalid(`The agent cannot start: ${message}.`),
    )
    const known = yield* threadOf(yield* ahead.sessionId)
    const stayLoaded = (refusal: TorporError) => {
      // One session has one writer. An agent that was given a prompt has begun its turn, and is not ended.
      if (isBusy(refusal) && given.positionals.length === 0) return refusal
      whyNotManaged = `This conversation was never unloaded. ${refusal.message}`
      return terminal.untilWanted
    }
    yield* Effect.catch(load(known, ahead.adapter, "a terminal"), stayLoaded)
  }).pipe(Effect.scoped)

  const begin = Effect.gen(function* () {
    const isFork = Arguments.has(given, "--fork-session")
    const known = isFork ? undefined : yield* threadOf(Arguments.valueOf(given, "--resume"))
    const choosesSession = !isFork && known === undefined && Arguments.has(given, "--continue", "--resume", "--from-pr")
    yield* choosesSession ? joinLater : load(known, launcher.adapter, "a terminal")
  })

  const wake = Effect.gen(function* () {
    // What the last agent leaves behind is known only once its close is over. The thread may also be another host's, or gone.
    if (thread !== undefined) yield* Effect.ignore(host.attach(thread))
    const [own] = thread === undefined ? [] : yield* store.find(thread)
    const { sessionId } = launcher.carried()
    // Elsewhere, `/clear` or `/resume` may have moved the thread on. The tab goes on with the conversation that it shows.
    const isSame = own !== undefined && (own.state === "quarantined" || [null, sessionId].includes(own.nativeSessionId))
    yield* load(isSame ? own : yield* threadOf(sessionId), launcher.adapter, "a key in its terminal")
  }).pipe(Effect.scoped)

  /** Keys wait for as long as a wake is refused. It returns when the user gives up. */
  const wakeWhenWanted = Effect.gen(function* () {
    let refusedFor: string | undefined
    while (true) {
      yield* terminal.untilWanted
      const result = yield* Effect.result(wake)
      const refusal = result._tag === "Failure" ? result.failure : undefined
      if (refusal !== undefined && terminal.wasInterrupted()) return INTERRUPTED
      const willPass = refusal !== undefined && isBusy(refusal)
      const next = willPass ? "Your keys wait for it" : "Any key tries again"
      if (refusal !== undefined && refusal.reason._tag !== refusedFor)
        terminal.notify(`torpor: ${refusal.message} ${next}, and Ctrl+C quits.`)
      refusedFor = refusal?.reason._tag
      if (refusal !== undefined) yield* Effect.timeoutOption(terminal.nextKey, willPass ? RETRY_MS : Infinity)
    }
  })

  yield* client.allowSleep(() => {
    const remembered = terminal.remember()
    return thread && remembered && { thread, terminal: remembered, carried: launcher.carried() }
  })
  const untilGivenUp = Effect.andThen(client.memory === undefined ? begin : Effect.void, wakeWhenWanted)
  process.exitCode = yield* Effect.raceFirst(terminal.exitCode, untilGivenUp)
})

export const make = (options: () => Options): DropIn<Memory> => ({
  Memory,
  serve: (client) => serve(options(), client),
  resetTerminal: ({ terminal: { frozen, mode } }) => ({ text: Display.leave(frozen), mode }),
})
