/** ACP as a dialect of the relay: it greets the agent, learns which one it is, and from then on gives each session a thread. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { type Adapter, AdapterError } from "@torpor/core/adapter/Adapter"
import { Config } from "@torpor/core/config/Config"
import { Host } from "@torpor/core/host/Host"
import * as TorporError from "@torpor/core/model/TorporError"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import * as Downstream from "@torpor/core/relay/Downstream"
import type { Client } from "@torpor/core/relay/DropIn"
import type { Message } from "@torpor/core/relay/Message"
import * as Relay from "@torpor/core/relay/Relay"
import { Store } from "@torpor/core/store/Store"
import * as GracefulExit from "../GracefulExit.ts"
import type { Profile, Start } from "../Profile.ts"
import * as Profiles from "../Profiles.ts"
import * as Startup from "../../../agents/Startup.ts"
import * as Wire from "../Wire.ts"
import * as Asks from "./Asks.ts"
import * as Connection from "./Connection.ts"
import type { Context } from "./Context.ts"
import type { EditorSessions } from "./EditorSession.ts"
import * as ExtraCapabilities from "./ExtraCapabilities.ts"
import * as FromAgent from "./FromAgent.ts"
import * as FromEditor from "./FromEditor.ts"
import * as Handshake from "./Handshake.ts"
import * as Memory from "./Memory.ts"
import * as Recognition from "./Recognition.ts"

export interface Options {
  readonly choice: Recognition.Choice
  readonly start: Start
  readonly spawn?: typeof AgentProcess.spawn
}

/** The agent runs in the editor's environment, whichever terminal a command came from. */
const adapterOf = ({ agent: { name, proven, profile }, relay }: Context, start: Start): Adapter => {
  const { identify, checkHistory, accept } = Profiles.checks(profile)
  return {
    name,
    proven,
    identify: (_, cwd) => identify(start.env, cwd),
    checkHistory: checkHistory && ((session) => checkHistory(session, start.env)),
    accept: accept && ((session) => accept(session, start.env)),
    launch: () => new AdapterError({ kind: "agent", message: "its sessions loaded in the editor's agent" }),
    shared: {
      program: relay.program,
      isGroup: !profile.separate,
      mayBeSpare: Effect.map(Startup.watch(profile, start), (isCurrent) => isCurrent !== undefined),
    },
  }
}

/** Runs until the editor has gone, or an agent that Torpor does not look after has. */
export const run: (
  client: Client<Memory.Memory>,
  options: Options,
) => TorporError.Attempt<void, Host | Store | Config | Scope.Scope> = Effect.fnUntraced(function* (
  { input, output, install, memory, allowSleep },
  { choice, start, spawn = AgentProcess.spawn },
) {
  const editorSessions: EditorSessions = new Map()
  const host = yield* Host
  const store = yield* Store
  const configRef = yield* Config
  const scope = yield* Effect.scope
  const config = () => SubscriptionRef.getUnsafe(configRef)
  const editor = Downstream.make(output, [Wire.AUTH_REQUIRED])
  const asks = Asks.make()
  const over = Deferred.makeUnsafe<void, TorporError.TorporError>()
  /** Unset while the agent is unknown, and for good if it gives no idle signal: every line then passes as it is. */
  let context: Context | undefined
  let profile: Profile = Recognition.guess(choice)
  let initialize = memory?.initialize ?? { params: {}, answer: {} }
  const loadedIn = (run: Relay.AgentRun) =>
    [...editorSessions.values()].flatMap(({ loaded }) => (loaded?.run === run ? [loaded] : []))

  const adopt = Effect.fnUntraced(function* (run: Relay.AgentRun) {
    const { process, agent } = run
    const exit = GracefulExit.make(() => profile, agent, process.tree)
    const isSpare = process.state().members.length === 0
    let isCurrent = isSpare ? yield* Startup.watch(profile, start) : undefined
    return {
      wasClean: exit.wasClean,
      fits: () => isCurrent ?? Effect.succeed(true),
      dismiss: Effect.suspend(() => {
        for (const { session } of loadedIn(run)) session.beginClose()
        return exit.ask
      }),
      bind: (launch: Parameters<Adapter["launch"]>[0]) => {
        isCurrent = undefined
        return context
          ? Connection.make(context, run, exit, launch)
          : Effect.die(new Error("the agent is not known yet"))
      },
    }
  })

  const relay = yield* Relay.make({
    owner: host.owner,
    client: editor,
    handshake: memory?.handshake,
    settings: () => config().executionConnections.idleUnload,
    dialect: {
      sessionParam: "sessionId",
      adopt,
      // An editor's SIGKILL must reach the agent, as it would without Torpor. If the agent only saw its stdin close, it would
      // first end the command that it is running.
      spawn: (handlers) =>
        spawn({
          ...(profile.directLaunch?.(start) ?? start),
          ...handlers,
          inHostsGroup: true,
          diesWithHost: profile.separate,
        }),
      repeat: (upstream, request) => Handshake.repeat(upstream, request, start.env),
      onMessage: (run, message) =>
        FromAgent.handle(
          { editor, asks, editorSessions, initializeParams: initialize.params, isManaged: context !== undefined },
          run,
          message,
        ),
      onEnd: (run, detail) => {
        for (const { emit } of loadedIn(run)) emit({ _tag: "Exited", detail })
        if (context !== undefined) return
        const failure = () => TorporError.make({ _tag: "Unavailable", detail: `The proxy ends because ${detail}.` })
        Deferred.doneUnsafe(over, Effect.mapError(run.wasClean, failure))
      },
    },
  })

  const recognise = () => {
    const agent = Recognition.recognise(choice, config().agents, Wire.greeting(initialize.answer, initialize.params))
    profile = agent.profile
    return agent
  }

  /** From here on each session gets a thread, and the agent's process comes and goes. */
  const manage = (agent: Recognition.Agent): Context => {
    const sessionsWithoutThread = new Map()
    context = { agent, env: start.env, host, store, editor, relay, asks, editorSessions, sessionsWithoutThread }
    install(adapterOf(context, start))
    return context
  }

  yield* allowSleep(() => context && Memory.take(context, { command: start.command, initialize }))
  const onLeave = () => void Deferred.doneUnsafe(over, Effect.void)

  if (memory !== undefined) {
    const restored = manage({ ...recognise(), ...memory.agent })
    Memory.restore(restored, memory)
    relay.listen(input, {
      onMessage: (message) => FromEditor.receive(restored, message),
      onResponse: asks.answer,
      onLeave,
    })
    return yield* Deferred.await(over)
  }

  // The process that answers `initialize` stays for good, unless its agent turns out to be one that can be unloaded.
  const untilManaged = yield* Scope.fork(scope)
  const first = yield* relay.use.pipe(
    Scope.provide(untilManaged),
    Effect.mapError(({ message }) => TorporError.invalid(`The agent cannot start: ${message}.`)),
  )

  const onInitialized = (request: Message, answer: unknown) => {
    initialize = { ...initialize, answer: Wire.fields(answer) }
    const agent = recognise()
    Handshake.granted(relay.handshake, profile, request)
    if (!Recognition.showsIdle(agent)) return Effect.void
    manage(agent)
    return Scope.close(untilManaged, Exit.void)
  }

  const forwardInitialize = (request: Message) =>
    Effect.callback<void>((resume) => {
      const extended = ExtraCapabilities.addedTo(request)
      initialize = { params: request.params, answer: {} }
      first.forward(extended, {
        rewrite: (answer) => ExtraCapabilities.removedFrom(answer, request),
        settle: (exit) =>
          resume(Exit.isSuccess(exit) && context === undefined ? onInitialized(extended, exit.value) : Effect.void),
      })
    })

  const onMessage = (message: Message) => {
    if (context !== undefined) return FromEditor.receive(context, message)
    if (message.method === "initialize") return relay.queue.addForAll(() => forwardInitialize(message))
    // By its turn, the agent may have become known.
    relay.enqueue(undefined, message, (letNextBegin) =>
      context ? FromEditor.handle(context, { message, letNextBegin }) : Effect.sync(() => first.forward(message)),
    )
  }

  // An agent that is only passed through has its stdin closed, as the editor would, and exits by itself.
  const leaveInOrder = (): void => {
    if (context !== undefined) return onLeave()
    relay.queue.add(undefined, () =>
      context ? Effect.sync(onLeave) : Effect.ignore(first.process.dismiss, { log: "Debug" }),
    )
  }

  relay.listen(input, { onMessage, onResponse: asks.answer, onLeave: leaveInOrder })
  yield* Effect.onInterrupt(Deferred.await(over), () => Effect.sync(() => context ?? first.agent.terminate()))
})
