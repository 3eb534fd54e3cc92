/** Qwen Code. Its idle signal and its conditional close are those of its own daemon, and carry no promise of stability. */
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Schedule from "effect/Schedule"
import type { Finding, Kind } from "@torpor/core/model/Blocker"
import * as Identity from "../../../agents/Identity.ts"
import * as Chats from "../../../agents/qwen/Chats.ts"
import * as Launch from "../../../agents/qwen/Launch.ts"
import * as Reliance from "../../../agents/qwen/Reliance.ts"
import * as Files from "../../../files/Files.ts"
import * as Controls from "../Controls.ts"
import { unknown } from "../Probe.ts"
import type { Profile } from "../Profile.ts"
import { outcomeOf } from "../Turns.ts"
import { type Fields, fields, isToolCall, list, text } from "../Wire.ts"
import * as Grants from "./Grants.ts"

const HEARTBEAT = "qwen.daemon.activeWorkHeartbeat"
const ACTIVE_WORK = "qwen/notify/channel/active-work"
const WRITE_FAILED = "qwen/notify/session/recording-degraded"

const holdKinds: Readonly<Record<string, readonly [Kind, string]>> = {
  agent: ["subagent", "a subagent"],
  notification: ["background-task", "the news of a finished task"],
  shell: ["background-task", "a background shell"],
  session: ["tool", "Qwen Code is busy"],
  workflow: ["background-task", "a workflow"],
  tool: ["tool", "a tool call"],
}
/** Older versions have no hold for a tool call. */
const required = Object.keys(holdKinds).filter((category) => category !== "tool")

export const extraCapabilities: Fields = {
  [HEARTBEAT]: { v: 1, intervalMs: 15_000, categories: Object.keys(holdKinds) },
}

/** Qwen Code gives up on a server that has not started after this long. */
const SERVER_START = Schedule.spaced(25).pipe(Schedule.upTo({ duration: 30_000 }))

const ofHold = ({ category }: Fields): Finding => {
  const [kind, detail] = holdKinds[String(category)] ?? ["background-task", `work of the kind ${String(category)}`]
  return { kind, detail }
}

/** The record that ends a turn in which the model answered. */
const branchPointOf = (answer: Fields) => text(fields(fields(answer._meta)["qwen.branchPoint"]).checkpointUuid)

const watch: Profile["watch"] = ({ launch, greeting, sessionId, request, turns, settings, history }) => {
  const { emit, env, session, tree } = launch
  let holds: ReadonlyArray<Finding> = []
  let hasAgents = false
  let isLost = false
  let isFirstOpening = true
  let hasAnswered = false

  const onReport = ({ sessions }: Fields) => {
    const all = list(list(sessions).find((entry) => entry.sessionId === sessionId())?.holds)
    // A wake-up is among the timers, which say when it is due.
    const now = all.filter(({ id }) => id !== "loop-wakeup").map(ofHold)
    if (hasAgents) emit(Reliance.unseenUse)
    hasAgents = all.some(({ category }) => category === "agent" || category === "workflow")
    if (!Equal.equals(now, holds)) emit({ _tag: "WorkChanged" })
    holds = now
  }

  /** `/clear` moves to a new session without a word. The next turn names a record, and its file has the id. */
  const follow = Effect.fnUntraced(function* (prompt: string, answer: Fields) {
    if (/^\/(clear|reset|new)\b/.test(prompt) && answer.stopReason === "end_turn") {
      isLost = false
      return history.moveTo(undefined)
    }
    if (history.nativeId() !== "") return
    const record = branchPointOf(answer)
    isLost ||= record !== undefined || !prompt.startsWith("/")
    const id = record && (yield* Chats.sessionWith(record, env, session.cwd))
    if (!id) return
    isLost = false
    history.moveTo(id)
  })

  /** Its own commands, such as `/model`, change settings without an update. */
  const readSettings = Effect.map(request("qwen/status/session/context"), ({ state }) =>
    settings.replace(Controls.merge(settings.controls(), fields(state))),
  )

  /** Behind its launcher, Qwen Code is a process of its own. It keeps a file for each session, named for its pid. */
  const ownInnerProcess = Effect.gen(function* () {
    const registered = Files.list(join(Chats.userFolder(env, session.cwd), "sessions"))
    const pids = registered.map((file) => Number.parseInt(basename(file)))
    for (const process of (yield* tree.census).helpers) {
      if (tree.mayBeAgent(process) && pids.includes(process.pid)) yield* tree.ownAgent(process.pid)
    }
  }).pipe(Effect.ignore({ log: "Debug" }))

  /** For one that was not told to wait for its servers, such as the first that the proxy starts, before it knows the agent. */
  const awaitServers = request("qwen/status/session/resources").pipe(
    Effect.repeat({ while: ({ mcp }) => fields(mcp).discoveryState === "in_progress", schedule: SERVER_START }),
    Effect.ignore({ log: "Debug" }),
  )

  /** Plan mode ends in the mode from before it. Qwen Code knows that one, unless it was set while the thread was unloaded. */
  const restoreModeBeforePlan = Effect.gen(function* () {
    const { previousMode } = session
    const isPlanning = () => Controls.settings(settings.controls()).permissionMode === "plan"
    if (previousMode === undefined || !isPlanning()) return
    const { state } = yield* request("qwen/status/session/context")
    if (fields(fields(fields(state).modes)._meta).planExecutionMode === previousMode) return
    for (const permissionMode of [previousMode, "plan"]) yield* settings.apply({ values: { permissionMode } })
  })

  /** After a failed write it can never flush again, and only `recover --accept` gets this far. */
  const closeIfUnheld = Effect.suspend(() =>
    request("qwen/control/session/close", { onlyIfUnheld: true, requireFlush: !history.checkpoint().unwritten }),
  )

  return Effect.succeed({
    opened: Effect.gen(function* () {
      if (isFirstOpening) yield* restoreModeBeforePlan
      isFirstOpening = false
      yield* awaitServers
      yield* ownInnerProcess
    }),
    prompted: (content) => {
      if (content.some(({ type }) => type !== "text")) emit(Reliance.attachments)
    },
    update: (update) => {
      const signal = isToolCall(update) ? Reliance.ofToolCall(update) : undefined
      if (signal !== undefined) emit(signal)
    },
    receive: (method, params) => {
      if (method === ACTIVE_WORK) onReport(params)
      // From then on it writes nothing more of the session, even once it could.
      else if (method === WRITE_FAILED) history.writeFailed("Qwen Code")
      else if (method === "_qwencode/start_turn") turns.working(1)
      else if (method === "_qwencode/end_turn") turns.resting(outcomeOf({ stopReason: params.reason }))
    },
    afterCommand: readSettings,
    afterTurn: Effect.fnUntraced(function* (prompt, answer) {
      // A command may be a server's prompt, and a mention its resource.
      if (hasAgents || /^\/|@/.test(prompt)) emit(Reliance.unseenUse)
      // The file with its pid may have come after the session was open.
      if (!hasAnswered) yield* ownInnerProcess
      hasAnswered = true
      yield* follow(prompt, answer)
      const command = /^\/[\w:-]+(?=\s|$)/.exec(prompt)?.[0]
      if (command !== undefined && branchPointOf(answer) !== undefined) emit(Reliance.command(command))
    }),
    // A running monitor is no hold. The answer also comes after every report that was on its way.
    probe: Effect.map(request("qwen/status/session/tasks"), ({ tasks }) => {
      const monitors = list(tasks).filter(({ kind, status }) => kind === "monitor" && status === "running")
      const agreed = fields(greeting().meta[HEARTBEAT]).categories
      const reports = Array.isArray(agreed) && required.every((category) => agreed.includes(category))
      return [
        ...holds,
        ...monitors.map(({ label }): Finding => ({ kind: "background-task", detail: `the monitor ${String(label)}` })),
        ...(reports ? [] : [unknown("this Qwen Code does not report all of its work")]),
        ...(isLost ? [unknown("the session that Qwen Code began at /clear has not been found on disk")] : []),
      ]
    }),
    release: Effect.map(closeIfUnheld, (answer) => {
      if (answer.closed === true) return []
      return list(answer.holds).length > 0 ? list(answer.holds).map(ofHold) : [unknown("Qwen Code kept the session")]
    }),
  })
}

export const profile: Profile = {
  knownAs: "qwen-code",
  version: 1,
  signals: true,
  processes: { commandsLeaveGroup: true, reportsServerUse: true },
  identify: Identity.of("QWEN_HOME", "QWEN_RUNTIME_DIR"),
  directLaunch: Launch.direct,
  startup: Launch.startup,
  // Each `authenticate` also deletes its saved credentials.
  savesLogin: () => true,
  isPrivate: (method, _, asked) => method === ACTIVE_WORK && !(HEARTBEAT in asked),
  joinsText: true,
  modelChange: (model) => `Model switched: ${model.replace(/\([^()]*\)$/, "")}`,
  grant: Grants.qwen,
  historyFiles: Chats.historyFiles,
  timers: { create: "cron_create", remove: "cron_delete", wake: "loop_wakeup", restored: false },
  watch,
}
