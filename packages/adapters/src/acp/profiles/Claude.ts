/** claude-agent-acp: one wrapper, with a Claude Code process for each session. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/idle/Blocker"
import { members } from "@torpor/core/process/Lineage"
import * as Files from "../../claude-code/Files.ts"
import { configFolder, identify, settingsFiles } from "../../claude-code/Identity.ts"
import { durableTimers } from "../../claude-code/Probe.ts"
import * as Transcript from "../../claude-code/Transcript.ts"
import * as Lean from "../Lean.ts"
import { unknown } from "../Probe.ts"
import type { Archive, Profile } from "../Profile.ts"
import { type Fields, fields, list, text, textOf } from "../Wire.ts"

const RAW_MESSAGE = "_claude/sdkMessage"

/** In version 1, background work shows only in these messages of Claude Code's own. */
const wanted = ["session_state_changed", "background_tasks_changed", "compact_boundary", "session_writes_lost"].map(
  (subtype) => ({ type: "system", subtype }),
)

const matches = (message: Fields) => (filter: Fields) =>
  filter.type === message.type &&
  (filter.subtype ?? message.subtype) === message.subtype &&
  (filter.origin === undefined || filter.origin === fields(message.origin).kind)

const markOf = (mark: unknown) => Option.getOrNull(Schema.decodeUnknownOption(Transcript.Mark)(mark))

const archive: Archive = {
  folder: configFolder,
  mark: (place) =>
    Effect.map(Transcript.lastMessage(place), (mark) => {
      const file = Transcript.locate(place)
      if (mark === null || file === undefined) return undefined
      // The wrapper keeps a rewind beside the transcript, until a prompt has followed it.
      const rewind = Files.readText(join(file, "..", place.sessionId, "rewind.json"))
      return { file, mark, last: mark.uuid + Option.getOrElse(rewind, () => "") }
    }),
  // An explicit leaf is where Claude Code itself was rewound to.
  isBookkeeping: (row) => !/"uuid"|"explicit":true/.test(row),
  holds: (place) => {
    const mark = markOf(place.mark)
    return mark === null ? Effect.void : Transcript.find(place, mark)
  },
  check: (place) => Transcript.check(place, markOf(place.mark)),
}

/** The wrapper's own words are the only sign of Remote Control, which ends with the session's process. */
const REMOTE_CONTROL = /^\W*Remote Control (is active|connected|is off)\b/

const WATCH_MS = 500

const isAlive = (pid: number) => Option.isSome(Option.liftThrowable(() => process.kill(pid, 0))())

const watch: Profile["watch"] = Effect.fnUntraced(function* ({ launch, greeting, isSettled, turns, history }) {
  const { tree, env, emit, session } = launch
  let tasks: ReadonlyArray<Finding> = []
  let isBusy = false
  let hasSpoken = false
  let hasWorked = false
  let lostWrites = false
  let isRemote = false
  let pid: number | undefined
  let hasProcesses = true

  /** The session's own Claude Code is an agent, not a helper. The wrapper replaces it when some settings change. */
  const adopt = Effect.gen(function* () {
    const own = members(yield* tree.census).map(({ pid }) => pid)
    hasProcesses = own.length > 0
    const holder = Transcript.holders(configFolder(env, session.cwd)).find(
      (holder) => holder.pid === pid || (own.includes(holder.pid) && holder.sessionId === history.nativeId()),
    )
    if (holder === undefined) return false
    yield* tree.ownAgent((pid = holder.pid))
    // Version 2 passes on none of Claude Code's own messages, so only its list of sessions shows a new id.
    if (greeting().version === 2) history.moveTo(holder.sessionId)
    return true
  }).pipe(Effect.orElseSucceed(() => false))

  // The wrapper says nothing when Claude Code dies, and fails every later prompt.
  const seemsAlive = () => (pid === undefined ? hasProcesses : isAlive(pid))
  const isGone = Effect.suspend(() =>
    !isSettled() || seemsAlive() ? Effect.succeed(false) : Effect.map(adopt, (found) => !found && !seemsAlive()),
  ).pipe(Effect.delay(WATCH_MS))
  // Twice in a row, since one that is being replaced is gone for a moment.
  yield* Effect.flatMap(isGone, (gone) => (gone ? isGone : Effect.succeed(false))).pipe(
    Effect.repeat({ until: (gone) => gone }),
    Effect.map(() => emit({ _tag: "Exited", detail: "the session's Claude Code process exited" })),
    Effect.forkScoped,
  )

  const onState = ({ state, session_id }: Fields) => {
    hasSpoken = true
    isBusy = state !== "idle"
    history.moveTo(text(session_id) ?? history.nativeId())
    if (isBusy) turns.working(1)
    else turns.resting({ state: "completed" })
  }
  const onTasks = (message: Fields) => {
    const now = list(message.tasks).map(({ task_type, description }): Finding => ({
      kind: text(task_type)?.endsWith("_agent") ? "subagent" : "background-task",
      detail: text(description) ?? "a task",
    }))
    if (!Equal.equals(now, tasks)) emit({ _tag: "WorkChanged" })
    tasks = now
  }

  return {
    opened: Effect.asVoid(adopt),
    afterTurn: (prompt) =>
      Effect.suspend(() => {
        hasWorked ||= !prompt.startsWith("/")
        return pid === undefined ? Effect.asVoid(adopt) : Effect.void
      }),
    update: (update) => {
      const state = REMOTE_CONTROL.exec(text(update.title) ?? textOf(update))?.[1]
      if (state !== undefined) isRemote = state !== "is off"
    },
    receive: (method, params) => {
      const message = fields(method === RAW_MESSAGE && params.message)
      if (message.subtype === "session_state_changed") onState(message)
      else if (message.subtype === "background_tasks_changed") onTasks(message)
      else if (message.subtype === "compact_boundary") history.rewritten()
      else if (message.subtype === "session_writes_lost") lostWrites = true
    },
    probe: Effect.map(adopt, (found) => {
      const findings = [...tasks, ...durableTimers(session.cwd, history.nativeId(), pid)]
      if (isBusy && tasks.length === 0) findings.push({ kind: "tool", detail: "Claude Code is busy" })
      if (isRemote) findings.push({ kind: "background-task", detail: "Remote Control, until /remote-control off" })
      if (!found) findings.push(unknown("the session's Claude Code process cannot be found"))
      if (hasWorked && !hasSpoken && greeting().version === 1) findings.push(unknown("Claude Code reports no state"))
      return findings
    }),
    saved: Effect.suspend(() =>
      lostWrites
        ? new AdapterError({ kind: "history", message: "Claude Code could not write its transcript" })
        : Effect.void,
    ),
  }
})

const PACKAGE = "@agentclientprotocol/claude-agent-acp"

export const profile: Profile = {
  knownAs: PACKAGE,
  // Version 2 would hide a lost write and a compaction.
  version: 1,
  signals: true,
  separate: true,
  processes: { commandsLeaveGroup: true },
  identify,
  lean: Lean.cached(PACKAGE),
  // Each session gets a new Claude Code, which reads everything anew. The wrapper itself reads only settings.
  startup: {
    package: PACKAGE,
    files: ({ env, cwd }) => Effect.sync(() => settingsFiles(env, cwd)),
  },
  setup: (params, { tree }) => {
    const meta = fields(params._meta)
    const own = fields(meta.claudeCode)
    const options = fields(own.options)
    const claudeCode = {
      ...own,
      emitRawSDKMessages: own.emitRawSDKMessages === true || [...list(own.emitRawSDKMessages), ...wanted],
      options: { ...options, env: { ...fields(options.env), ...tree.env } },
    }
    return { ...params, _meta: { ...meta, claudeCode } }
  },
  isPrivate: (method, { message }, asked) => {
    if (method !== RAW_MESSAGE) return false
    const filters = fields(asked.claudeCode).emitRawSDKMessages
    return filters !== true && !list(filters).some(matches(fields(message)))
  },
  replayEnd: {
    update: {
      sessionUpdate: "session_info_update",
      _meta: { jetbrains: { air: { version: 1, loadReplayEnd: true } } },
    },
    isWanted: ({ _meta }) => {
      const { capabilities } = fields(fields(fields(_meta).jetbrains).air)
      return Array.isArray(capabilities) && capabilities.includes("loadReplayEnd")
    },
  },
  archive,
  timers: { create: "CronCreate", remove: "CronDelete", wake: "ScheduleWakeup", restored: true },
  watch,
}
