/** claude-agent-acp: one wrapper, with a Claude Code process for each session. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Session } from "@torpor/core/adapter/Adapter"
import { members } from "@torpor/core/process/Census"
import { isAlive } from "@torpor/core/process/Outsider"
import { historyFiles, markOf } from "../../../agents/claude/HistoryFiles.ts"
import { ownEnv } from "../../../agents/claude/Environment.ts"
import { configFolder, identify, settingsFiles } from "../../../agents/claude/Identity.ts"
import * as Messages from "../../../agents/claude/Messages.ts"
import * as PlanMode from "../../../agents/claude/PlanMode.ts"
import * as Reliance from "../../../agents/claude/Reliance.ts"
import * as Resumption from "../../../agents/claude/Resumption.ts"
import * as Transcript from "../../../agents/claude/Transcript.ts"
import * as Work from "../../../agents/claude/Work.ts"
import * as DirectLaunch from "../../../agents/DirectLaunch.ts"
import * as Checkpoint from "../Checkpoint.ts"
import * as Controls from "../Controls.ts"
import { unknown } from "../Probe.ts"
import type { Profile } from "../Profile.ts"
import { type Fields, fields, list, text, textOf } from "../Wire.ts"
import { accept, check, expectedOf } from "./ClaudeHistory.ts"
import * as Grants from "./Grants.ts"

const RAW_MESSAGE = "_claude/sdkMessage"

/** In version 1, background work, hooks and what should have been saved show only in Claude Code's own messages. */
const wanted = [
  ...["user", "assistant", "result"].map((type) => ({ type })),
  ...[
    "init",
    "session_state_changed",
    "background_tasks_changed",
    "hook_started",
    "hook_response",
    "compact_boundary",
    "session_writes_lost",
  ].map((subtype) => ({ type: "system", subtype })),
]

const matches = (message: Fields) => (filter: Fields) =>
  filter.type === message.type &&
  (filter.subtype ?? message.subtype) === message.subtype &&
  (filter.origin === undefined || filter.origin === fields(message.origin).kind)

/** The wrapper's own words are the only sign of Remote Control, which ends with the session's process. */
const REMOTE_CONTROL = /^\W*Remote Control (is active|connected|is off)\b/

/** The command `/effort`, or Claude Code's word that it has taken it. Gives the level as the wrapper names it. */
const effortIn = (words: string): string | undefined => {
  const level = /^(?:\/effort|Set effort level to|Effort level set to)\s+(\w+)/.exec(words)?.[1]?.toLowerCase()
  return level === "auto" ? "default" : level
}

const WATCH_MS = 500

const isMessage = Schema.is(Messages.Any)

const watch: Profile["watch"] = Effect.fnUntraced(function* ({
  launch,
  greeting,
  isSettled,
  turns,
  work,
  settings,
  history,
}) {
  const { tree, env, emit, session } = launch
  let isBusy = false
  let hasSpoken = false
  let hasWorked = false
  let isRemote = false
  let pid: number | undefined
  let hasProcesses = true
  let expected = Resumption.nothing
  const background = Work.make(emit)
  const place = () => ({ folder: configFolder(env, session.cwd), cwd: session.cwd, sessionId: history.nativeId() })
  const reliance = Reliance.make(launch, place)
  const replies = Resumption.replies()

  const expect = (change: Partial<Resumption.Expected>) =>
    history.record({ own: (expected = { ...expected, ...change }) })
  const moveTo = (sessionId: string) => {
    if (sessionId !== history.nativeId()) expect(Resumption.nothing)
    history.moveTo(sessionId)
  }

  /** The session's own Claude Code is an agent, not a helper. The wrapper replaces it when some settings change. */
  const adopt = Effect.gen(function* () {
    const own = members(yield* tree.census).map(({ pid }) => pid)
    hasProcesses = own.length > 0
    const holder = Transcript.holders(configFolder(env, session.cwd)).find(
      (holder) => holder.pid === pid || (own.includes(holder.pid) && holder.sessionId === history.nativeId()),
    )
    if (holder === undefined) return false
    if (holder.pid !== pid && pid !== undefined) background.forgetHooks()
    yield* tree.ownAgent((pid = holder.pid))
    // Version 2 passes on none of Claude Code's own messages, so only its list of sessions shows a new id.
    if (greeting().version === 2) moveTo(holder.sessionId)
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
    moveTo(text(session_id) ?? history.nativeId())
    if (isBusy) turns.working(1)
    else turns.resting({ state: "completed" })
  }

  const onFrame = (frame: Messages.Any): void => {
    if (frame.type === "user" || frame.type === "assistant") {
      replies.onMessage(frame)
      reliance.onMessage(frame)
      // The wrapper has Claude Code echo each prompt.
      const blocks = frame.type === "user" && !frame.parent_tool_use_id ? Messages.blocksOf(frame.message.content) : []
      for (const block of blocks) if (block.type === "text") reliance.onPrompt(block.text)
    }
    const reply = frame.type === "result" ? replies.onResult(frame) : undefined
    if (reply !== undefined) expect({ reply, mode: settings.accepted().permissionMode ?? "default" })
    // The record has the new level by the end of the turn. The wrapper gets it only afterwards.
    const thinking = frame.type === "result" && frame.local_command ? effortIn(String(frame.result)) : undefined
    if (thinking !== undefined) emit({ _tag: "Changed", accepted: { thinking } })
    if (frame.type !== "system") return
    switch (frame.subtype) {
      case "init":
        return reliance.onInit(frame)
      case "compact_boundary":
        expect(Resumption.nothing)
        return history.rewritten()
      case "session_writes_lost":
        return Resumption.losesTranscript(frame) ? expect({ writesLost: true }) : undefined
    }
  }

  /** Only once: a later load finds the same Claude Code, whose modes have moved on. */
  const restorePlanMode = yield* Effect.cached(
    Effect.gen(function* () {
      const now = settings.accepted().permissionMode
      if (now === undefined || now !== session.settings.permissionMode) return
      for (const permissionMode of PlanMode.route({ now, previous: session.previousMode, atLastTurn: expected.mode }))
        yield* settings.apply({
          values: { permissionMode },
          optional: permissionMode === now ? [] : ["permissionMode"],
        })
    }),
  )

  /** `/effort` lasts only as long as the process, and the wrapper's own option does not follow it. */
  const followEffort = Effect.fnUntraced(function* (prompt: string) {
    const thinking = prompt.startsWith("/") ? effortIn(prompt) : undefined
    if (thinking === undefined) return
    yield* settings.apply({ values: { thinking }, optional: ["thinking"] })
    settings.replace(settings.controls())
  })

  const hasNoGap = Effect.suspend(() => {
    const { saved } = history.checkpoint()
    return Effect.flatMap(saved === null ? Effect.succeed(null) : markOf(saved), (mark) =>
      Transcript.hasNoGap(place(), mark),
    )
  })
  const holds = Effect.suspend(() => {
    const { saved } = history.checkpoint()
    return saved === null ? hasNoGap : historyFiles.holds({ ...place(), ...saved })
  })

  return {
    opened: Effect.gen(function* () {
      expected = Struct.omit(yield* expectedOf(history.checkpoint()), ["givenUpWorktree"])
      history.record({ own: expected })
      yield* adopt
      yield* restorePlanMode
    }),
    afterTurn: Effect.fnUntraced(function* (prompt) {
      hasWorked ||= !prompt.startsWith("/")
      if (prompt.startsWith("/")) reliance.onPrompt(prompt)
      reliance.onTurnEnded()
      if (pid === undefined) yield* adopt
      // The mark would not keep this, since it may jump ahead at an editor's request.
      if (yield* Effect.isFailure(hasNoGap)) expect({ writesLost: true })
      yield* followEffort(prompt)
    }),
    update: (update) => {
      const state = REMOTE_CONTROL.exec(text(update.title) ?? textOf(update))?.[1]
      if (state !== undefined) isRemote = state !== "is off"
      if (greeting().version === 1) return
      // Version 2 shows neither hooks nor every call of a subagent, so each turn may use a server.
      if (update.sessionUpdate === "state_update" && update.state === "running")
        emit({ _tag: "UsedServer", name: null })
      const call = work.call(update.toolCallId)
      if (call?.name !== undefined) reliance.onCall(call.name, call.input)
    },
    receive: (method, params) => {
      const message = fields(method === RAW_MESSAGE && params.message)
      background.receive(message)
      if (message.subtype === "session_state_changed") onState(message)
      else if (isMessage(message)) onFrame(message)
    },
    probe: Effect.map(adopt, (found) => {
      const tasks = background.tasks()
      const findings = [...tasks, ...Work.durableTimers(session.cwd, history.nativeId(), pid), ...background.hooks()]
      if (isBusy && tasks.length === 0) findings.push({ kind: "tool", detail: "Claude Code is busy" })
      if (isRemote) findings.push({ kind: "background-task", detail: "Remote Control, until /remote-control off" })
      if (!found) findings.push(unknown("the session's Claude Code process cannot be found"))
      if (hasWorked && !hasSpoken && greeting().version === 1) findings.push(unknown("Claude Code reports no state"))
      return findings
    }),
    // A session that the editor has deleted has no id, and nothing to save.
    saved: Effect.suspend(() =>
      history.nativeId() === "" ? Effect.void : Effect.andThen(holds, () => Resumption.checkSaved(place(), expected)),
    ),
  }
})

/**
 * Claude Code resumes on the model of its last reply. Setting a later one again would show in the conversation as a second
 * change, so it starts on that one.
 */
const modelToResumeOn = ({ resume, settings: { model }, checkpoint }: Session): Fields => {
  const last = Controls.settings(Checkpoint.from(checkpoint)?.controls ?? {}).model
  return resume !== null && model === last && model !== undefined && model !== "default" ? { model } : {}
}

const PACKAGE = "@agentclientprotocol/claude-agent-acp"

export const profile: Profile = {
  knownAs: PACKAGE,
  // Version 2 would hide a lost write and a compaction.
  version: 1,
  signals: true,
  separate: true,
  processes: Reliance.processes,
  identify,
  directLaunch: (start) => DirectLaunch.cached(start, PACKAGE),
  // Each session gets a new Claude Code, which reads everything anew. The wrapper itself reads only settings.
  startup: { package: PACKAGE, files: ({ env, cwd }) => settingsFiles(env, cwd) },
  setup: (params, { tree, emit, session }) => {
    const meta = fields(params._meta)
    const own = fields(meta.claudeCode)
    const options = fields(own.options)
    // The editor's own settings, or the file that it names, may have a hook that calls a server unseen.
    if (text(options.settings) !== undefined || Reliance.hasServerHook(JSON.stringify(options)))
      emit({ _tag: "UsedServer", name: null })
    const claudeCode = {
      ...own,
      emitRawSDKMessages: own.emitRawSDKMessages === true || [...list(own.emitRawSDKMessages), ...wanted],
      options: {
        ...options,
        ...modelToResumeOn(session),
        includeHookEvents: true,
        env: { ...fields(options.env), ...ownEnv, ...tree.env },
      },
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
  grant: Grants.claude,
  historyFiles,
  check,
  accept,
  timers: { create: "CronCreate", remove: "CronDelete", wake: "ScheduleWakeup", restored: true },
  watch,
}
