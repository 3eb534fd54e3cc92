/** The connection of a client's thread. It is the one that `send` would have, started and prompted in the client's own words. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch, type Report, type Signal } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as AgentProcess from "@torpor/core/process/AgentProcess"
import type { Message } from "@torpor/core/relay/Message"
import { type Fields, fields, text } from "@torpor/core/wire/Fields"
import * as Arguments from "../../../agents/claude/Arguments.ts"
import { configured } from "../../../agents/claude/Identity.ts"
import * as Approvals from "../Approvals.ts"
import { drive, type Driven, type Spawn } from "../Connection.ts"
import * as Elicitation from "../Elicitation.ts"
import * as Carry from "./Carry.ts"
import type { Context } from "./Context.ts"
import * as Frames from "./Frames.ts"
import * as Start from "./Start.ts"
import * as ToClient from "./ToClient.ts"

export interface Loaded extends Driven {
  readonly emit: Launch["emit"]
  /** Passes on a request of the client's. It gives the answer, which the client has by then, or nothing for a refusal. */
  readonly ask: (request: Message, onSent?: () => void) => Effect.Effect<Fields | undefined>
  /** Stops waiting for the answer to a request that the client has cancelled. */
  readonly forget: (id: unknown) => void
  /** Passes on a user's message during a turn. The host would hold it until the turn's end, and Claude Code may not. */
  readonly interject: (message: Message) => void
  /** Whether a turn is running, other than that of a message which somebody else had queued. */
  readonly isInClientsTurn: () => boolean
  /** Keeps it loaded from now on, for something that no wake could repeat. */
  readonly stay: (because: string) => void
  /** Whether the agent has consented to an unload, or is closing. It is then asked nothing more. */
  readonly isLeaving: () => boolean
  /** The client has gone. As it would without Torpor, the agent finishes its work and exits. */
  readonly finish: Effect.Effect<number | string>
}

export interface Hooks {
  /** Whether that MCP server runs in the client, and so outlives the agent. */
  readonly isClientsServer: (name: string) => boolean
  readonly onLoaded: (loaded: Loaded | undefined) => void
  /** The agent has exited, and not for an unload. No wake could hide that from the client. */
  readonly onDeath: (exit: Effect.Effect<number | string>) => void
}

const warn = (words: string) => void process.stderr.write(words)

const waitsFor = (what: string): Finding => ({ kind: "request", detail: `the client waits for ${what}` })

export const make: (
  context: Context,
  hooks: Hooks,
  launch: Launch,
) => Effect.Effect<Connection, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (context, hooks, launch) {
  const { start, client, carried } = context
  const isWake = carried.hasStarted
  if (isWake && (launch.session.resume ?? carried.sessionId) !== carried.sessionId) {
    const message = `another client has moved it to a new conversation. Resume the session ${carried.sessionId} in a new process`
    return yield* new AdapterError({ kind: "agent", message })
  }
  const toClient = ToClient.make(context)
  const unanswered = new Map<unknown, { request: Message; answer: Deferred.Deferred<Fields | undefined> }>()
  const unrepeatable = new Set<string>()
  let stage: ToClient.Stage = isWake ? "waking" : "serving"
  /** Whether `carried` has all that the agent holds, for the unload that is under way. */
  let isSaved = false
  /** Whether the client has gone. */
  let isFinishing = false
  let hasInterjected = false
  /** Whether the running turn is that of a message which somebody else had queued. */
  let isAnothers = false
  /** Until its first turn, a fork or a rewind is only in the agent's memory. */
  let isUnwritten = !isWake && Arguments.has(start.args, "--fork-session", "--resume-session-at")
  /** The session's cost at the last result. */
  let totalUsd = 0
  let report: Report | undefined

  const emit = (signal: Signal) => {
    if (signal._tag === "UsedServer" && signal.name !== null && hooks.isClientsServer(signal.name)) return
    // The host's own close then writes the receipt.
    if (signal._tag === "Exited" && isFinishing) return
    const mode = signal._tag === "Changed" && stage !== "waking" ? signal.accepted?.permissionMode : undefined
    if (mode !== undefined && mode !== carried.mode) Object.assign(carried, { previousMode: carried.mode, mode })
    if (signal._tag === "Changed" && signal.nativeSessionId) carried.sessionId = signal.nativeSessionId
    if (signal._tag === "TurnEnded" && signal.messageId !== null) isAnothers = false
    launch.emit(signal)
  }
  const settle = (id: unknown, answer: Fields | undefined) => {
    const waiting = unanswered.get(id)
    unanswered.delete(id)
    if (waiting) Deferred.doneUnsafe(waiting.answer, Effect.succeed(answer))
  }

  const onFrame = (frame: Fields, line: string, handle: () => void) => {
    const wasInTurn = driven.inbox.turns.isRunning()
    const serving = isAnothers ? "serving another" : "serving"
    // The thread shows an approval or a question. The agent's other requests are the client's business alone.
    if (frame.type !== "control_request" || Approvals.is(frame.request) || Elicitation.is(frame.request)) handle()
    toClient(frame, line, wasInTurn || driven.inbox.turns.isRunning() ? serving : stage)
    if (frame.type === "control_response") {
      const { request_id, subtype, response } = fields(frame.response)
      settle(request_id, subtype === "success" ? fields(response) : undefined)
    } else if (frame.type === "result") {
      isUnwritten &&= frame.num_turns === 0
      if (!Predicate.isNumber(frame.total_cost_usd)) return
      carried.spentUsd += Math.max(0, frame.total_cost_usd - totalUsd)
      totalUsd = frame.total_cost_usd
    }
  }

  const onEnd = (detail: string) => {
    const wasUnloaded = stage === "closing" && isSaved && !driven.inbox.turns.isRunning()
    // A wake that fails is an error of the one message that needed it.
    if (stage !== "waking" && !wasUnloaded) hooks.onDeath(driven.agent.exit)
    for (const [id, { request }] of unanswered) {
      if (wasUnloaded) client.write(Frames.refusal(request, `${detail}. Try again.`))
      settle(id, undefined)
    }
  }

  // The client's flags decide its own start. What `torpor send` was allowed "always" is not the client's to have.
  const settings = isWake ? { ...launch.session.settings, ...(carried.mode && { permissionMode: carried.mode }) } : {}
  const session = { ...launch.session, rules: [], settings, previousMode: carried.previousMode }
  const spawn: Spawn = (sessionFlag, listener) => {
    const flags = isWake ? Start.wakeFlags(start, carried, session, sessionFlag) : Start.firstFlags(start, sessionFlag)
    return AgentProcess.spawn({
      ...Start.toCommand(start, flags, isWake),
      cwd: session.cwd,
      tree: launch.tree,
      inHostsGroup: true,
      secrets: () => ({ ...configured(start.env, session.cwd).env, ...AgentProcess.argumentsOf(["", ...flags]) }),
      onFrame: (frame, line) => onFrame(fields(frame), line, () => listener.onFrame(frame, line)),
      onBadLine: (problem) => warn(`torpor: in the agent's output, ${problem}\n`),
      onStderr: warn,
      onEnd: (detail) => {
        onEnd(detail)
        listener.onEnd(detail)
      },
    })
  }
  const driven: Driven = yield* drive({ ...launch, session, emit }, spawn, carried.sessionId)
  const { connection, agent, control, history, inbox } = driven
  // A rewind gives up the end of the history on purpose, as a compaction does its start.
  if (!isWake && Arguments.has(start.args, "--resume-session-at")) history.compacted()

  const ask: Loaded["ask"] = (request, onSent) =>
    Effect.suspend(() => {
      const answer = Deferred.makeUnsafe<Fields | undefined>()
      if (!agent.writeLine(request.line)) {
        client.write(Frames.refusal(request, "the agent is stopping. Try again."))
        return Effect.undefined
      }
      unanswered.set(request.id, { request, answer })
      onSent?.()
      return Deferred.await(answer)
    })

  hooks.onLoaded({
    ...driven,
    emit,
    ask,
    forget: (id) => settle(id, undefined),
    interject: (message) => {
      hasInterjected = true
      agent.writeLine(message.line)
      for (const content of Frames.contentIn(message)) {
        driven.reliance.onPrompt(text(content.text) ?? "")
        emit({ _tag: "Update", update: { sessionUpdate: "user_message_chunk", content } })
      }
    },
    isInClientsTurn: () => inbox.turns.isRunning() && !isAnothers,
    stay: (because) => void unrepeatable.add(because),
    isLeaving: () => isSaved || stage === "closing",
    finish: Effect.suspend(() => {
      isFinishing = true
      return Effect.andThen(
        Effect.exit(agent.close.transport),
        Effect.andThen(Effect.exit(agent.close.output), agent.exit),
      )
    }),
  })
  const stopPressure = client.onPressure((isBehind) => (isBehind ? agent.pause() : agent.resume()))
  yield* Effect.addFinalizer(() => Effect.sync(() => (stopPressure(), hooks.onLoaded(undefined))))

  /** A resumed or forked session's total may include what it cost before. */
  const readTotal = Effect.map(control.request("get_usage", { skip_behaviors: true }), (usage) => {
    const total = fields(usage.session).total_cost_usd
    if (Predicate.isNumber(total)) totalUsd = total
  })

  const firstOpen = Effect.gen(function* () {
    if (isWake) yield* Carry.restore(context, driven)
    else if (context.greeting) yield* ask(context.greeting)
    const opened = yield* connection.open(session)
    const { thinking } = session.settings
    if (thinking !== undefined && (opened.accepted.thinking ?? thinking) !== thinking)
      yield* connection.configure({ thinking })
    if (Start.budgetLeft(start, carried) !== undefined) yield* Effect.ignore(readTotal, { log: "Debug" })
    carried.sessionId = opened.nativeSessionId
    stage = "serving"
    // At the client's own start, the record is to follow the agent, so nothing is reported that could differ from it.
    return { ...opened, accepted: isWake ? inbox.state.accepted : {} }
  })

  /** After an unload that was called off, the agent is as it was. */
  const open = Effect.suspend(() => {
    isSaved = false
    if (report === undefined) return Effect.map(firstOpen, (opened) => (report = opened))
    return Effect.succeed({ nativeSessionId: history.place().sessionId, accepted: inbox.state.accepted })
  })

  const objections = (): ReadonlyArray<Finding> => [
    ...Array.from(unanswered.values(), (_) => waitsFor(_.request.method)),
    ...(client.isBehind() ? [waitsFor("output that it has yet to read")] : []),
    ...[
      ...unrepeatable,
      ...(isUnwritten ? ["a fork or a rewind that no turn has followed"] : []),
      ...((Start.budgetLeft(start, carried) ?? 1) <= 0 ? ["a spending limit that is used up"] : []),
      ...Start.missingFiles(start).map((file) => `the file ${file}, which is gone`),
    ].map((what): Finding => ({ kind: "not-resumable", detail: `a wake could not bring back ${what}` })),
  ]

  const save = Carry.save(context, control)

  /** A forced unload asks for no consent. If no wake could bring back what the agent holds, the client sees it exit. */
  const saveIfForced = Effect.suspend(() =>
    isSaved || stage === "waking" || isFinishing
      ? Effect.void
      : Effect.map(
          Effect.isSuccess(Effect.timeout(save, 5000)),
          (ok) => void (isSaved = ok && !isUnwritten && unrepeatable.size === 0),
        ),
  )

  return {
    ...connection,
    open: () => open,
    submit: (message) =>
      Effect.suspend(() => {
        const prompt = context.session.prompt()
        isAnothers = prompt?.messageId !== message.id
        if (prompt === undefined || isAnothers) return connection.submit(message)
        if (!agent.writeLine(Frames.withNotice(prompt.request, message.content[0])))
          return new AdapterError({ kind: "agent", message: "the agent has gone" })
        hasInterjected = false
        context.lastPrompt = prompt.request
        driven.onSubmit(message, text(prompt.request.frame.uuid))
        return Effect.sync(prompt.onForwarded)
      }),
    // The transcript does not tell a message that is still waiting in the agent's queue from another program's.
    isBehind: Effect.suspend(() => (hasInterjected ? Effect.succeed(false) : connection.isBehind)),
    probe: Effect.map(connection.probe, (found) => [...found, ...objections()]),
    release: Effect.map(save, () => {
      const found = objections()
      isSaved = found.length === 0
      return found
    }),
    close: {
      ...connection.close,
      transport: Effect.andThen(saveIfForced, () => {
        if (stage === "serving" && report !== undefined) stage = "closing"
        return connection.close.transport
      }),
    },
  } satisfies Connection
})
