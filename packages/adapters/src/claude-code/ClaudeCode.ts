/** The adapter for Claude Code, which it drives over stream-json on stdio: one process for each thread. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Adapter, AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import * as AgentProcess from "@torpor/core/adapter/AgentProcess"
import { members } from "@torpor/core/process/Lineage"
import type { Options } from "../Agents.ts"
import * as Approvals from "./Approvals.ts"
import * as Control from "./Control.ts"
import * as History from "./History.ts"
import { identify } from "./Identity.ts"
import * as Inbox from "./Inbox.ts"
import * as Probe from "./Probe.ts"
import * as Settings from "./Settings.ts"
import { toPrompt } from "./Updates.ts"
import * as Wire from "./Wire.ts"

const failure = (message: string) => new AdapterError({ kind: "agent", message })

const isStatus = Schema.is(Wire.Status)

const statusRow = (status: Wire.Fields, label: string): string | undefined =>
  (isStatus(status) ? status.sections : [])
    .flatMap(({ rows }) => rows.filter((row) => row.label === label).map((row) => row.value))
    .find(Predicate.isString)

const connect = Effect.fnUntraced(function* (command: ReadonlyArray<string>, launch: Launch) {
  const { session, tree, emit } = launch
  const flags = yield* Settings.toArguments(session.settings)
  const history = yield* History.open(launch)
  const control = Control.make((frame) => agent.write(frame))
  const { state, turns, onFrame, follow } = Inbox.make(launch, control, history)
  const agent: AgentProcess.AgentProcess = yield* AgentProcess.spawn({
    command: [...command, ...flags, history.argument],
    cwd: session.cwd,
    env: Settings.toEnv(launch.env),
    tree,
    onFrame,
    onBadLine: constVoid,
    onEnd: (detail) => {
      const notFound = state.lastResult?.startup_failure_reason === "resume_target_not_found"
      control.end(new AdapterError({ kind: notFound ? "history" : "agent", message: detail }))
      emit({ _tag: "Exited", detail })
    },
  })

  const initialize = control.request("initialize")
  const getSettings = Control.orNothing(control.request("get_settings"))

  /** The command may be a launcher. A pid from inside a container would name a stranger, so it must be in the tree. */
  const ownAgent = Effect.fnUntraced(function* (pid: unknown) {
    if (pid === agent.pid) return
    const own = members(yield* tree.census).find((process) => process.pid === pid)
    if (own !== undefined) yield* tree.ownAgent(own.pid)
  })

  const open = Effect.gen(function* () {
    const { grants } = history.checkpoint()
    const regrant = grants.allow.length + grants.additionalDirectories.length > 0
    // All are written at once, and wait in the pipe while the agent starts.
    const [initialized, status, settings] = yield* Effect.all(
      [
        initialize,
        Control.orNothing(control.request("get_status")),
        getSettings,
        regrant ? control.request("apply_flag_settings", { settings: { permissions: grants } }) : Effect.void,
      ],
      { concurrency: "unbounded" },
    )
    yield* Effect.ignore(ownAgent(initialized.pid))
    const nativeSessionId = statusRow(status, "Session ID") ?? (history.resumes ? undefined : history.sessionId())
    if (nativeSessionId === undefined) return yield* failure("this Claude Code does not say which session it resumed")

    state.accepted = {
      ...Settings.applied(settings),
      ...Settings.mode(initialized.current_permission_mode, session.settings),
    }
    for (const text of history.notes) emit({ _tag: "Note", text })
    return {
      nativeSessionId,
      cwd: statusRow(status, "cwd"),
      accepted: state.accepted,
      checkpoint: history.checkpoint(),
    }
  })

  const persistence = Effect.gen(function* () {
    const code = yield* agent.exit
    // A clean exit has the code 1 if the last turn failed or was cancelled.
    if (code !== 0 && !(code === 1 && state.lastResult?.is_error))
      return yield* failure(`the agent exited with ${code}`)
    if (state.writesLost) return yield* failure("Claude Code could not save part of the conversation")
    return `the agent exited cleanly, and ${yield* history.confirm}`
  })

  return {
    open: () => open,
    submit: Effect.fnUntraced(function* ({ id, content }) {
      const uuid = History.promptUuid()
      const message = { role: "user", content: yield* toPrompt(content) }
      if (!agent.write({ type: "user", uuid, parent_tool_use_id: null, message }))
        return yield* failure("the agent has gone")
      turns.onSubmit(id, uuid)
    }),
    cancel: Effect.asVoid(control.request("interrupt", { cancel_queued: true })),
    answer: (requestId, answer) =>
      Effect.sync(() => {
        const ask = state.asks.get(requestId)
        if (ask === undefined) return
        state.asks.delete(requestId)
        history.grant(Approvals.withAnswer(history.checkpoint().grants, ask, answer))
        control.respond(requestId, Approvals.toResponse(ask, answer))
      }),
    configure: Effect.fnUntraced(function* (settings) {
      const applied = yield* Effect.exit(Settings.apply(control, settings))
      // Read back after a failure too: an earlier part of the change may have taken hold.
      const [{ current_permission_mode }, answer] = yield* Effect.all([initialize, getSettings], { concurrency: 2 })
      const accepted = {
        ...Settings.applied(answer),
        ...Settings.mode(current_permission_mode, { ...state.accepted, ...settings }),
      }
      follow(accepted)
      return yield* Effect.as(applied, accepted)
    }),
    probe: Effect.map(initialize, (answer) => [
      ...Probe.findings(answer, state),
      ...Probe.durableTimers(session.cwd, history.sessionId(), answer.pid ?? agent.pid),
    ]),
    // The end of its input is the one close that lets Claude Code finish a turn that has just begun.
    close: { ...agent.close, persistence },
  } satisfies Connection
})

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  checkHistory: History.check,
  launch: (launch) => connect(command, launch),
})
