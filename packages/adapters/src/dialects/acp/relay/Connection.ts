/** The connection of an editor's thread. It is the session that `send` would have, opened and prompted by the editor's own requests. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Message from "@torpor/core/relay/Message"
import type { AgentRun } from "@torpor/core/relay/Relay"
import { isNotice } from "@torpor/core/thread/Reminder"
import type { GracefulExit } from "../GracefulExit.ts"
import type { Relayed } from "../Opening.ts"
import * as Session from "../Session.ts"
import { fields, list, text } from "../Wire.ts"
import type { Context } from "./Context.ts"
import { announce, type LoadedSession } from "./EditorSession.ts"

/** Sends the editor's request where a session would send its own. Its parameters may be added to. */
export const relayed = (run: AgentRun, request: Message.Message, onResult?: (result: unknown) => void): Relayed => ({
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
  ({ run, session }: LoadedSession, request: Message.Message): Relayed["call"] =>
  (_, params, settle) => {
    const prompt = list(fields(params).prompt)
    const message = isNotice(prompt[0] ?? {}) ? Message.withParams(request, { ...request.params, prompt }) : request
    run.forward(Message.about(message, session.id()), { settle, isTurn: true })
  }

const unread: Finding = { kind: "request", detail: "the editor has yet to read the agent's output" }

/** The close of a session that has processes of its own, behind the wrapper. */
const closeOwn = ({ run, session }: LoadedSession, { tree }: Launch): Connection["close"] => ({
  transport: Effect.catchIf(
    Effect.as(Effect.andThen(Effect.sync(session.beginClose), session.dismiss), "the agent closed the session"),
    () => !run.isOpen(),
    () => Effect.succeed("the agent has gone"),
  ),
  output: Effect.as(
    Effect.ignore(tree.awaitAgents, { log: "Debug" }),
    "the process that wrote the session's output has exited",
  ),
  persistence: session.persistence,
})

const closeInGroup = ({ run, session }: LoadedSession, exit: GracefulExit): Connection["close"] => ({
  transport: Effect.as(session.dismiss, "the agent closed the session"),
  output: run.agent.close.output,
  persistence: Effect.andThen(exit.wasClean, session.persistence),
})

export const make: (
  context: Context,
  run: AgentRun,
  exit: GracefulExit,
  launch: Launch,
) => Effect.Effect<Connection, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (context, run, exit, launch) {
  const { agent, env, editor, relay, asks, editorSessions } = context
  const { profile } = agent
  const editorSession = editorSessions.get(launch.session.threadId)
  if (editorSession === undefined) return yield* new AdapterError({ kind: "agent", message: "no editor has it open" })
  const session = yield* Session.make({
    ...agent,
    launch: { ...launch, env },
    peer: run.peer,
    greeting: Effect.as(run.greeted, agent.greeting),
    setup: () => editorSession.setup,
    isEditors: true,
  })
  const loaded: LoadedSession = (editorSession.loaded = { run, session, emit: launch.emit, terminals: new Set() })
  let wasOpened = false

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      if (editorSession.loaded !== loaded) return
      editorSession.loaded = undefined
      if (wasOpened) editorSession.controls = session.controls()
      relay.queue.add(
        editorSession.editorId,
        () => (editorSession.loaded === undefined && editorSession.whenUnloaded) || Effect.void,
      )
    }),
  )

  const open: Connection["open"] = Effect.fnUntraced(function* (recorded) {
    const { openingRequest } = editorSession
    const shown = wasOpened ? session.controls() : editorSession.controls
    editorSession.openingRequest = undefined
    const learnId = (result: unknown) => {
      editorSession.editorId ??= text(fields(result).sessionId)
      openingRequest?.onAnswered()
    }
    const report = yield* session.open(recorded, openingRequest && relayed(run, openingRequest.request, learnId))
    wasOpened = true
    if (openingRequest === undefined) announce(editor, editorSession, shown, session.controls())
    for (const message of editorSession.takeHeld()) run.forward(Message.about(message, session.id()))
    return report
  })

  const objections = () => [...asks.findings(loaded), ...(editor.isBehind() ? [unread] : [])]

  return {
    processes: profile.processes,
    open,
    submit: (message) =>
      Effect.suspend(() => {
        const prompt = editorSession.prompt()
        if (prompt?.messageId !== message.id) return session.submit(message)
        return Effect.map(session.submit(message, relayPrompt(loaded, prompt.request)), prompt.onForwarded)
      }),
    cancel: session.cancel,
    // The editor answers the agent by itself.
    answer: () => Effect.void,
    configure: session.configure,
    isBehind: session.isBehind,
    probe: Effect.map(session.probe, (found) => [...found, ...objections()]),
    release: Effect.suspend(() => {
      const found = objections()
      return found.length > 0 || profile.separate || session.release === undefined
        ? Effect.succeed(found)
        : session.release
    }),
    close: profile.separate ? closeOwn(loaded, launch) : closeInGroup(loaded, exit),
  } satisfies Connection
})
