/**
 * The adapter of an editor's threads, whose sessions share the one wrapped process.
 *
 * Where each session has processes of its own, so has its connection, and the wrapped process stops with the last of
 * them. Otherwise they all join the tree of the wrapped process, and so the host unloads them together or not at all.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Relayed } from "@torpor/adapters/acp/Opening"
import { unknown } from "@torpor/adapters/acp/Probe"
import type { Start } from "@torpor/adapters/acp/Profile"
import * as Profiles from "@torpor/adapters/acp/Profiles"
import * as Session from "@torpor/adapters/acp/Session"
import * as Startup from "@torpor/adapters/acp/Startup"
import { fields, list, text } from "@torpor/adapters/acp/Wire"
import { type Adapter, AdapterError, type Connection } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/idle/Blocker"
import { isNotice } from "@torpor/core/thread/Reminder"
import type { Asks } from "./Asks.ts"
import * as Close from "./Close.ts"
import type { Editor } from "./Editor.ts"
import * as Message from "./Message.ts"
import type { Agent } from "./Recognition.ts"
import * as Seat from "./Seat.ts"
import type { Run, Supervisor } from "./Supervisor.ts"

export interface Options {
  readonly agent: Agent
  readonly start: Start
  readonly editor: Editor
  readonly supervisor: Supervisor
  readonly seats: Seat.Seats
  readonly asks: Asks
  readonly onUnloaded: (seat: Seat.Seat) => void
}

/** Sends the editor's request where a session would send its own. Its parameters may be added to. */
export const relay = (run: Run, request: Message.Message, onResult?: (result: unknown) => void): Relayed => ({
  ...request,
  call: (_, params, settle) =>
    run.forward(params === request.params ? request : Message.withParams(request, fields(params)), {
      settle: (exit) => {
        if (Exit.isSuccess(exit)) onResult?.(exit.value)
        settle(exit)
      },
    }),
})

/** Sends the editor's prompt, as the editor wrote it. Only the host's notice to the model is added. */
export const relayPrompt =
  ({ run, session }: Seat.Live, request: Message.Message): Relayed["call"] =>
  (_, params, settle) => {
    const prompt = list(fields(params).prompt)
    const message = isNotice(prompt[0] ?? {}) ? Message.withParams(request, { ...request.params, prompt }) : request
    run.forward(Message.about(message, session.id()), { settle })
  }

const request = (detail: string): Finding => ({ kind: "request", detail })

const unseated = new AdapterError({ kind: "agent", message: "no editor has it open" })

export const make = ({ agent, start, editor, supervisor, seats, asks, onUnloaded }: Options): Adapter => {
  const { profile, greeting } = agent
  const { env } = start
  const checks = Profiles.checks(profile)

  /** What the end of the shared process would cut short, and no thread knows of. */
  const outsiders = (run: Run): ReadonlyArray<Finding> => {
    const members = Close.members(seats, run)
    const isTurn = ({ method, sessionId }: Message.Message) =>
      method === "session/prompt" && members.some(({ session }) => session.id() === sessionId)
    const waiting = run.unanswered().filter((message) => !isTurn(message))
    return [
      ...waiting.map(({ method }) => request(`the editor waits for ${method}`)),
      ...(run.guests.size > members.length ? [request("a request is on its way")] : []),
      ...Array.from(run.strays, (id) => unknown(`the agent holds the session ${id}, which is no thread`)),
    ]
  }

  const launch: Adapter["launch"] = Effect.fnUntraced(function* (given) {
    const launch = { ...given, env }
    const seat = seats.get(launch.session.threadId)
    if (seat?.entry === undefined) return yield* unseated
    const run = yield* seat.entry
    const session = yield* Session.make({
      ...agent,
      launch,
      peer: run.peer,
      greeting: Effect.as(run.greeted, greeting),
      setup: () => seat.setup,
      isEditors: true,
    })
    const live: Seat.Live = { run, session, emit: launch.emit, terminals: new Set() }
    run.guests.add((seat.live = live)).delete(seat)
    let wasOpened = false

    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        run.leave(live)
        if (seat.live !== live) return
        seat.live = undefined
        if (wasOpened) seat.controls = session.controls()
        seat.nativeId = session.nativeId() || seat.nativeId
        onUnloaded(seat)
      }),
    )

    const objections = () => [
      ...asks.findings(live),
      ...(editor.isBehind() ? [request("the editor has yet to read the agent's output")] : []),
      ...(profile.separate ? [] : outsiders(run)),
    ]

    const stay = Effect.sync(() => run.setLeaving(live, false))
    const open: Connection["open"] = Effect.fnUntraced(function* (recorded) {
      const { first } = seat
      const shown = wasOpened ? session.controls() : seat.controls
      seat.first = undefined
      const name = (result: unknown) => {
        seat.editorId ??= text(fields(result).sessionId)
        first?.onAnswered()
      }
      const report = yield* session.open(recorded, first && relay(run, first.request, name))
      wasOpened = true
      if (first === undefined) Seat.announce(editor, seat, shown, session.controls())
      for (const message of seat.held.splice(0)) run.forward(Message.about(message, session.id()))
      return report
    })

    const release = Effect.gen(function* () {
      if (objections().length === 0) yield* session.reload.beforeClose
      const found = objections()
      if (found.length > 0 || profile.separate) return found
      run.setLeaving(live, true)
      return yield* session.release ?? Effect.succeed([])
    })
    const close = profile.separate ? Close.alone(live, launch.tree) : Close.together(live, seats)

    return {
      processes: profile.processes,
      open: (recorded) => Effect.ensuring(open(recorded), stay),
      submit: (message) =>
        Effect.suspend(() => {
          const { prompt } = seat
          if (prompt?.messageId !== message.id) return session.submit(message)
          return Effect.map(session.submit(message, relayPrompt(live, prompt.request)), prompt.onSent)
        }),
      cancel: session.cancel,
      answer: () => Effect.void,
      configure: session.configure,
      isBehind: session.isBehind,
      probe: Effect.map(session.probe, (found) => [...found, ...objections()]),
      release: Effect.onExit(release, (exit) =>
        Exit.isSuccess(exit) && exit.value.length === 0 ? Effect.void : Effect.map(stay, session.reload.stay),
      ),
      close: { ...close, transport: Effect.andThen(Close.copyHistory(live), close.transport) },
    } satisfies Connection
  })

  return {
    name: agent.name,
    proven: agent.proven,
    // The agent runs in the editor's environment, whichever terminal a command came from.
    identify: (_, cwd) => checks.identify(env, cwd),
    checkHistory: checks.checkHistory && ((session) => checks.checkHistory?.(session, env) ?? Effect.void),
    accept: (session) => checks.accept?.(session, env) ?? Effect.undefined,
    join: Effect.fnUntraced(function* ({ threadId }) {
      const seat = seats.get(threadId)
      if (seat === undefined) return undefined
      seat.entry = yield* Effect.exit(supervisor.enter(seat))
      return Exit.isSuccess(seat.entry) && !profile.separate ? seat.entry.value.tree : undefined
    }),
    launch,
    spare: Effect.fnUntraced(function* () {
      const isCurrent = yield* Startup.watch(profile, start)
      const run = isCurrent && (yield* supervisor.startSpare)
      if (isCurrent === undefined || run === undefined) return undefined
      return {
        // One that is out of date must go, or the wake would enter it all the same.
        fits: () =>
          Effect.flatMap(isCurrent, (current) =>
            current ? Effect.succeed(run.isOpen()) : Effect.as(run.retire, false),
          ),
        bind: launch,
        dismiss: run.retire,
        kept: () => (run.isOpen() && run.guests.size === 0 ? run.tree : undefined),
      }
    }),
  }
}
