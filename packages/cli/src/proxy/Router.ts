/** Stands between the editor and the wrapped agent, and gives each line of either to whoever is to have it. */
import { finished, type Readable } from "node:stream"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { Profile, Start } from "@torpor/adapters/acp/Profile"
import * as Profiles from "@torpor/adapters/acp/Profiles"
import * as Wire from "@torpor/adapters/acp/Wire"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import { Config } from "@torpor/core/config/Config"
import { Host } from "@torpor/core/host/Host"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import { Store } from "@torpor/core/store/Store"
import * as TorporError from "@torpor/core/TorporError"
import * as Lines from "@torpor/core/wire/Lines"
import * as Asks from "./Asks.ts"
import type { Context } from "./Context.ts"
import type { Editor } from "./Editor.ts"
import * as Lanes from "./Lanes.ts"
import * as Message from "./Message.ts"
import * as Recognition from "./Recognition.ts"
import * as Requests from "./Requests.ts"
import * as Seat from "./Seat.ts"
import * as SharedAdapter from "./SharedAdapter.ts"
import * as Supervisor from "./Supervisor.ts"
import * as Wishes from "./Wishes.ts"

export interface Options {
  readonly choice: Recognition.Choice
  readonly start: Start
  readonly input: Readable
  readonly editor: Editor
  readonly seats: Seat.Seats
  /** Closes after the host, which needs the agent's pipes to close its threads. */
  readonly agentScope: Scope.Scope
  /** Gives the host the adapter of the editor's threads, once the agent is known. */
  readonly install: (adapter: Adapter) => void
}

/** Runs until the editor has gone, or an agent that Torpor does not look after has. */
export const run: (
  options: Options,
) => Effect.Effect<void, TorporError.TorporError, Host | Store | Config | ProcessTable | Scope.Scope> =
  Effect.fnUntraced(function* ({ choice, start, input, editor, seats, agentScope, install }: Options) {
    const host = yield* Host
    const store = yield* Store
    const config = yield* Config
    const scope = yield* Effect.scope
    const lanes = yield* Lanes.make
    const asks = Asks.make()
    const over = Deferred.makeUnsafe<void, TorporError.TorporError>()
    const settings = () => SubscriptionRef.getUnsafe(config)
    /** Unset while the agent is unknown, and for good if it gives no idle signal: every line then passes as it is. */
    let context: Context | undefined
    let profile: Profile = Profiles.named(choice.agent)
    let hello: Wire.Fields = {}

    const fromAgent = (run: Supervisor.Run, written: Message.Message) => {
      const message = Message.withoutNotice(written)
      if (message === undefined) return
      const { method, params, sessionId } = message
      const isIn = ({ live }: Seat.Seat) => live?.run === run
      const seat =
        sessionId === undefined
          ? undefined
          : Seat.find(seats, (_) => isIn(_) && _.live?.session.hasId(sessionId) === true)
      if (sessionId === undefined) for (const _ of seats.values()) if (isIn(_)) _.live?.session.receive(message)
      const isParent = (_: Seat.Seat) => isIn(_) && _.live?.session.hasSubagent(sessionId) === true
      const reader = seat ?? (method === "session/update" ? Seat.find(seats, isParent) : undefined)
      if (reader?.live?.session.receive(message) === false) return
      // With no threads, Torpor has asked nothing of a session, so all that names one is the editor's.
      if (method !== "session/update" && (context !== undefined || sessionId === undefined)) {
        const asked = Wire.fields((sessionId === undefined ? hello : seat?.setup)?._meta)
        if (Profiles.isPrivate(method, params, asked)) return
      }
      const isChunk = Wire.text(Wire.fields(params.update).sessionUpdate)?.endsWith("_chunk")
      const send = isChunk ? editor.stream : editor.write
      const line = asks.pass(run, seat?.live, Message.about(message, seat?.editorId))
      if (line !== undefined) send(line)
    }

    const supervisor = yield* Supervisor.make({
      start,
      editor,
      table: yield* ProcessTable,
      own: host.own,
      profile: () => profile,
      policy: () => settings().executionConnections.idleUnload,
      onMessage: fromAgent,
      onEnd: (run, detail) => {
        for (const { live } of seats.values()) if (live?.run === run) live.emit({ _tag: "Exited", detail })
        if (context !== undefined) return
        const failure = TorporError.make({ _tag: "Unavailable", detail: `The proxy ends because ${detail}.` })
        Deferred.doneUnsafe(
          over,
          Effect.mapError(run.exitedCleanly, () => failure),
        )
      },
    }).pipe(Scope.provide(agentScope))

    /** The run that answers `initialize` stays for good, unless its agent turns out to be one that can be unloaded. */
    const pin = {}
    const first = yield* Effect.mapError(supervisor.enter(pin), ({ message }) =>
      TorporError.invalid(`The agent cannot start: ${message}.`),
    )

    const manage = (agent: Recognition.Agent) => {
      context = { agent, env: start.env, host, store, editor, supervisor, seats, scope }
      const onUnloaded = (seat: Seat.Seat) =>
        lanes.run(seat.editorId, () =>
          Effect.suspend(() => (seat.live === undefined && seat.whenUnloaded) || Effect.void),
        )
      install(SharedAdapter.make({ agent, start, editor, supervisor, seats, asks, onUnloaded }))
      first.leave(pin)
    }

    const initialize = (request: Message.Message) =>
      Effect.callback<void>((resume) => {
        const extended = Wishes.addedTo(request)
        hello = request.params
        first.forward(extended, {
          rewrite: (answer) => Wishes.removedFrom(answer, request),
          settle: (exit) => {
            if (Exit.isSuccess(exit) && context === undefined) {
              const greeting = Wire.greeting(Wire.fields(exit.value), hello)
              const agent = Recognition.recognise(choice, settings().agents, greeting)
              supervisor.remember(extended)
              profile = agent.profile
              if (Recognition.showsIdle(agent)) manage(agent)
            }
            resume(Effect.void)
          },
        })
      })

    const handle = (message: Message.Message, passed: () => void): Effect.Effect<void> => {
      if (context === undefined) return Effect.sync(() => first.forward(message))
      return Effect.scoped(Requests.handle(context, { message, passed })).pipe(
        Effect.catch((failure) => Effect.sync(() => editor.refuse(message, failure))),
        Effect.catchDefect((defect) => {
          editor.refuse(message, { message: `an internal error: ${String(defect)}` })
          return Effect.logError(`The editor's ${message.method} failed`, Cause.die(defect))
        }),
      )
    }

    const fromEditor = (frame: Wire.Fields, line: string) => {
      const message = Message.from(frame, line)
      if (message === undefined) return asks.answer(frame, line)
      const { method, params, sessionId } = message
      editor.expect(message)
      if (method === "initialize" && context === undefined) return lanes.runFirst(() => initialize(message))

      if (context === undefined) return lanes.run(undefined, (passed) => handle(message, passed))

      // A cancel must not wait behind a prompt that waits for the turn which it is to end.
      const seat = method === "session/cancel" ? Seat.find(seats, (_) => _.editorId === sessionId) : undefined
      if (seat?.live?.session.isRunning()) {
        seat.live.run.forward(Message.about(message, seat.live.session.id()))
        // It also follows such a prompt, which the editor means to end too.
        if (seat.prompt === undefined) return
      }
      if (method !== "$/cancel_request") return lanes.run(laneOf(message), (passed) => handle(message, passed))

      // The cancelling of a request that has not reached the agent follows it in its lane.
      const pass = () => supervisor.current()?.forward(message)
      const subject = editor.waiting(params.requestId)
      const sent = supervisor.current()?.unanswered() ?? []
      if (subject === undefined || sent.some(({ id }) => id === subject.id)) pass()
      else lanes.run(laneOf(subject), () => Effect.sync(pass))
    }

    // An agent that is only passed through gets the editor's leave as it would without Torpor, and ends in its own time.
    const leave = (): void => {
      if (context !== undefined) Deferred.doneUnsafe(over, Effect.void)
      else lanes.run(undefined, () => (context === undefined ? Effect.ignore(first.stop) : Effect.sync(leave)))
    }
    const signal = Effect.try(
      () => context === undefined && first.isOpen() && process.kill(first.process.pid, "SIGTERM"),
    )

    Lines.read(input, { onFrame: Message.unbatched(fromEditor), onBadLine: editor.complain })
    finished(input, { writable: false }, leave)
    yield* Effect.onInterrupt(Deferred.await(over), () => Effect.ignore(signal))
  })

/** Sessions that are being made have no id yet, and do not wait for one another. */
const laneOf = (message: Message.Message): unknown =>
  message.sessionId ?? (message.method === "session/new" ? message : undefined)
