/** One Claude Code session, driven over stream-json. The caller gives it its process. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { AgentProcess } from "@torpor/core/process/AgentProcess"
import { members } from "@torpor/core/process/Census"
import { type Fields, fields, list, text } from "@torpor/core/wire/Fields"
import * as History from "../../agents/claude/History.ts"
import * as Reliance from "../../agents/claude/Reliance.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import { toBlock } from "../../agents/claude/Updates.ts"
import * as Work from "../../agents/claude/Work.ts"
import * as Approvals from "./Approvals.ts"
import * as Control from "./Control.ts"
import * as Inbox from "./Inbox.ts"
import type { Listener, Started } from "./Launch.ts"
import * as Probe from "./Probe.ts"
import * as Settings from "./Settings.ts"

const failure = (message: string) => new AdapterError({ kind: "agent", message })

/** A value in the answer to `get_status`. */
const statusRow = ({ sections }: Fields, label: string): string | undefined =>
  text(
    list(sections)
      .flatMap(({ rows }) => list(rows))
      .find((row) => row.label === label)?.value,
  )

/** Gives the process for a connection. `flag` is the one with which a new process would find its session. */
export type Spawn = (flag: string, listener: Listener) => Started

const startupFailures = new Map<unknown, AdapterError["kind"]>([
  ["resume_target_not_found", "history"],
  ["session_held_by_background", "held"],
])

/** A connection, and the parts of it that a drop-in works with. */
export interface Driven {
  readonly connection: Connection & Required<Pick<Connection, "probe" | "isBehind">>
  readonly agent: AgentProcess
  readonly control: Control.Control
  readonly history: History.History
  readonly inbox: Inbox.Inbox
  readonly reliance: Reliance.Reliance
  /** Notes a message that has been written to the agent, under that uuid or with none. */
  readonly onSubmit: (message: Parameters<Connection["submit"]>[0], uuid: string | undefined) => void
}

/** `newId` is the session's id if the thread has none to resume. */
export const drive: (launch: Launch, start: Spawn, newId?: string) => Effect.Effect<Driven, AdapterError, Scope.Scope> =
  Effect.fnUntraced(function* (launch, start, newId) {
    const { session, env, tree, emit } = launch
    const history = yield* History.open(launch, newId)
    const control = Control.make((frame) => agent.write(frame))
    const reliance = Reliance.make(launch, history.place)
    const inbox = Inbox.make(launch, control, history, reliance)
    const { state, waiting, work, turns, onFrame, follow } = inbox
    const agent: AgentProcess = yield* start(history.argument, {
      onFrame,
      onEnd: (detail) => {
        const kind = startupFailures.get(state.lastResult?.startup_failure_reason) ?? "agent"
        control.end(new AdapterError({ kind, message: detail }))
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
      const permissions = Approvals.toPermissions(session.rules)
      const allowAgain = control.request("apply_flag_settings", { settings: { permissions } })
      for (const change of Settings.start(session).changes) yield* Settings.apply(control, change)
      // All are written at once, and wait in the pipe while the agent starts.
      const [initialized, status, settings] = yield* Effect.all(
        [
          initialize,
          Control.orNothing(control.request("get_status")),
          getSettings,
          session.rules.length > 0 ? allowAgain : Effect.void,
        ],
        { concurrency: "unbounded" },
      )
      yield* Effect.ignore(ownAgent(initialized.pid), { log: "Debug" })
      const nativeSessionId =
        statusRow(status, "Session ID") ?? (history.resumes ? undefined : history.place().sessionId)
      if (nativeSessionId === undefined) return yield* failure("this Claude Code does not say which session it resumed")

      const askedModel = session.settings.model ?? env.ANTHROPIC_MODEL ?? fields(settings.effective).model
      const mode = Settings.mode(initialized.current_permission_mode, session.settings)
      state.accepted = { ...Settings.applied(settings, askedModel), ...mode }
      // An agent that is back in the worktree that it had entered is where the thread left it.
      const cwd = statusRow(status, "cwd")
      const isInWorktree =
        cwd !== undefined && cwd !== session.cwd && cwd === (yield* Transcript.worktree(history.place()))?.worktreePath
      // Settings that came with the command are in no file that `Reliance` reads.
      if (Reliance.hasServerHook(JSON.stringify(settings))) reliance.hasUnseenUse()
      for (const note of history.notes) emit({ _tag: "Note", text: note })
      return {
        nativeSessionId,
        cwd: isInWorktree ? session.cwd : cwd,
        accepted: state.accepted,
        checkpoint: history.checkpoint(),
      }
    })

    const persistence = Effect.gen(function* () {
      const code = yield* agent.exit
      // A clean exit has the code 1 if the last turn failed or was cancelled.
      if (code !== 0 && !(code === 1 && state.lastResult?.is_error))
        return yield* failure(`the agent exited with ${code}`)
      return `the agent exited cleanly, and ${yield* history.confirm}`
    })

    const onSubmit: Driven["onSubmit"] = ({ id, content }, uuid) => {
      turns.onSubmit(id, uuid)
      state.earlierTasks = work.taskIds()
      for (const block of content) reliance.onPrompt(text(block.text) ?? "")
    }

    const connection: Driven["connection"] = {
      processes: Reliance.processes,
      open: () => open,
      submit: Effect.fnUntraced(function* ({ id, content }) {
        const uuid = Transcript.promptUuid()
        const message = { role: "user", content: yield* Effect.forEach(content, toBlock) }
        if (!agent.write({ type: "user", uuid, parent_tool_use_id: null, message }))
          return yield* failure("the agent has gone")
        onSubmit({ id, content }, uuid)
      }),
      cancel: Effect.asVoid(control.request("interrupt", { cancel_queued: true })),
      answer: (requestId, answer) => Effect.sync(() => waiting.take(requestId)?.(answer)),
      configure: Effect.fnUntraced(function* (settings) {
        const applied = yield* Effect.exit(Settings.apply(control, settings))
        // Read back after a failure too: an earlier part of the change may have taken hold.
        const [{ current_permission_mode }, answer] = yield* Effect.all([initialize, getSettings], { concurrency: 2 })
        const accepted = {
          ...Settings.applied(answer, (Exit.isSuccess(applied) && settings.model) || state.accepted.model),
          ...Settings.mode(current_permission_mode, { ...state.accepted, ...settings }),
        }
        follow(accepted)
        return yield* Effect.as(applied, accepted)
      }),
      isBehind: Effect.suspend(() => (turns.isRunning() ? Effect.succeed(false) : history.isBehind)),
      probe: Effect.gen(function* () {
        const answer = yield* initialize
        return [
          ...Probe.findings(answer, work),
          ...Work.durableTimers(session.cwd, history.place().sessionId, answer.pid ?? agent.pid),
          ...(yield* history.unsaved),
        ]
      }),
      // The end of its input is the one close that lets Claude Code finish a turn that has just begun.
      close: { ...agent.close, persistence },
    }
    return { connection, agent, control, history, inbox, reliance, onSubmit }
  })

export const make = (launch: Launch, start: Spawn): Effect.Effect<Connection, AdapterError, Scope.Scope> =>
  Effect.map(drive(launch, start), ({ connection }) => connection)
