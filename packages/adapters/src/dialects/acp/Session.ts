/**
 * One session of an ACP agent. It does not own the agent's process, which may hold others, and it does not answer the
 * agent's requests: the adapter does both for a thread of its own, and the editor proxy for an editor's.
 */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import {
  type AdapterError,
  type Connection,
  type Evidence,
  type Launch,
  type Outcome,
  type Report,
} from "@torpor/core/adapter/Adapter"
import type { Session as Recorded } from "@torpor/core/adapter/Adapter"
import type { Agent } from "@torpor/core/config/Config"
import type { Content, Update } from "@torpor/core/model/Event"
import { isNotice } from "@torpor/core/thread/Reminder"
import type { Incoming, Peer } from "@torpor/core/wire/JsonRpc"
import { damaged } from "../../agents/HistoryFiles.ts"
import * as Secrets from "../../agents/Secrets.ts"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Always from "./Always.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Controls from "./Controls.ts"
import * as History from "./History.ts"
import * as Notice from "./Notice.ts"
import * as Opening from "./Opening.ts"
import * as Probe from "./Probe.ts"
import type { Context, Profile } from "./Profile.ts"
import * as Recorder from "./Recorder.ts"
import * as Recovery from "./Recovery.ts"
import * as Reload from "./Reload.ts"
import * as Replay from "./Replay.ts"
import * as Settings from "./Settings.ts"
import * as Timers from "./Timers.ts"
import * as Turns from "./Turns.ts"
import * as Wire from "./Wire.ts"
import * as Work from "./Work.ts"

export interface Options extends Pick<Agent, "idleEvidence"> {
  readonly profile: Profile
  readonly launch: Launch
  readonly peer: Peer
  /** Completes when the agent is ready for sessions. */
  readonly greeting: Effect.Effect<Wire.Greeting, AdapterError>
  /** The parameters that open the session, but for its id. They may hold credentials, and are never stored. */
  readonly setup: () => Wire.Fields
  /** Whether an editor has the session, so that the thread also keeps what only a replay to it needs. */
  readonly isEditors?: boolean
}

export interface Session
  extends Pick<Connection, "cancel" | "configure" | "release">, Required<Pick<Connection, "probe" | "isBehind">> {
  /** The id in the agent's messages. A new session has none until the agent has answered. */
  readonly id: () => string | undefined
  readonly nativeId: () => string
  /** Whether the agent means this session by that id. Some of its messages use the native one. */
  readonly hasId: (sessionId: unknown) => boolean
  readonly controls: () => Controls.Controls
  readonly isRunning: () => boolean
  readonly always: Always.Always
  /** `first` opens a session of which the thread has no record yet. */
  readonly open: (recorded: Recorded, first?: Opening.Relayed) => Effect.Effect<Report, AdapterError>
  readonly reload: Reload.Reload["run"]
  readonly hasSubagent: (sessionId: string | undefined) => boolean
  /** With the id `null`, the message joins the running turn. */
  readonly submit: (
    message: { readonly id: string | null; readonly content: ReadonlyArray<Content> },
    call?: Peer["call"],
  ) => Effect.Effect<void, AdapterError>
  /** Takes a request or a notification of this session, or of none. Returns false if it is no news to a client. */
  readonly receive: (incoming: Incoming) => boolean
  /** Takes in what the agent has done at an editor's request. */
  readonly observe: (method: string, params: Wire.Fields, result: unknown) => void
  /** Says that a close begins, which may cut a turn short. */
  readonly beginClose: () => void
  /** Closes the session, where the agent can, and leaves the agent running. */
  readonly dismiss: Effect.Effect<void, AdapterError>
  readonly persistence: Evidence
}

export const make: (options: Options) => Effect.Effect<Session, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { profile, launch, peer, isEditors = false } = options
  const { emit, env } = launch
  const fork = yield* FiberSet.makeRuntime()
  const secrets = () => Wire.secrets(env, options.setup().mcpServers)
  const client = (call = peer.call) => RpcAgent.client({ ...peer, call }, secrets())
  const excerpts = Replay.excerpts()
  const history = History.make(profile.historyFiles, launch)
  const work = Work.make(
    () => emit({ _tag: "WorkChanged" }),
    () => turns.isRunning(),
  )
  const restored = Checkpoint.from(launch.session.checkpoint)?.timers ?? []
  const timers = profile.timers && (yield* Timers.make(profile.timers, restored, env.TZ))
  const recorder = Recorder.make({ emit, version: () => greeting.version, isEditors })
  const tidying = Semaphore.makeUnsafe(1)

  let greeting = Wire.greeting({}, {})
  let sessionId: string | undefined
  let isOpen = false
  let isPrompted = false
  let last: { readonly prompt: string; answer: Wire.Fields; usage?: unknown } = { prompt: "", answer: {} }

  const failed = (detail: string): Outcome => ({ state: "failed", detail: Secrets.without(detail, secrets()) })
  const outcomeOf = (end: Wire.Fields): Outcome => {
    const outcome = Turns.outcomeOf(end)
    return outcome.state === "failed" ? failed(outcome.detail) : outcome
  }

  const request: Context["request"] = (method, params) =>
    Effect.suspend(() => Effect.map(client().request(method, { sessionId, ...params }, Schema.Unknown), Wire.fields))

  const note = (text: string) => emit({ _tag: "Note", text })
  const remember = () => {
    const { controls, answered } = history.checkpoint()
    const [before, now] = [Controls.settings(controls).model, Controls.settings(settings.controls()).model]
    const text = isEditors && answered && before && now && before !== now ? profile.modelChange?.(now) : undefined
    if (text !== undefined) {
      const update = { sessionUpdate: "agent_message_chunk", messageId: randomUUID(), content: { type: "text", text } }
      emit({ _tag: "Update", update })
    }
    history.record({ controls: settings.controls(), timers: timers?.lasting() ?? [] })
  }
  const announce = (): void => {
    if (recorder.replay !== undefined || !isOpen || reload.refusal()) return
    emit({ _tag: "Changed", accepted: Controls.settings(settings.controls()) })
    remember()
  }
  const settings = Settings.make({ version: () => greeting.version, request, onChange: announce, onLost: note })

  /** It yields first, so that the turn's end reaches the reader before any file is read. The close finds what fails here. */
  const tidy = (first: Effect.Effect<void, AdapterError> = Effect.void) =>
    void fork(
      Effect.forEach([Effect.yieldNow, first, history.advance], Effect.exit).pipe(Semaphore.withPermit(tidying)),
    )

  const turns: Turns.Turns = Turns.make(emit, (outcome) => {
    const { prompt, answer, usage = answer.usage } = last
    last = { prompt: "", answer: {} }
    work.turnEnded(outcome)
    timers?.turnEnded()
    const usedModel = Number(Wire.fields(usage).outputTokens) > 0
    history.turnEnded({ prompt, outcome, usedModel, ...excerpts.take() })
    tidy(watcher?.afterTurn?.(prompt, answer))
  })

  const isSettled = () => isOpen && recorder.replay === undefined && !settings.isApplying()
  const context = { launch, greeting: () => greeting, sessionId: () => sessionId, request, isSettled }
  const parts = { ...context, turns, work, settings, history }
  const watcher = yield* profile.watch?.(parts) ?? Effect.undefined

  /** A command's turn ends once the thread has the settings that it changed. An editor has had the answer, and cannot wait. */
  const answered = (outcome: Outcome | undefined) => {
    const readBack = last.prompt.startsWith("/") ? watcher?.afterCommand : undefined
    if (readBack === undefined || isEditors) {
      if (readBack !== undefined) tidy(readBack)
      return turns.answered(outcome)
    }
    fork(Effect.map(Effect.exit(readBack), () => turns.answered(outcome)))
  }

  const onUpdate = (update: Update): boolean => {
    const controls = Controls.updated(settings.controls(), update)
    if (controls !== undefined) settings.replace(controls)
    if (controls !== undefined && settings.isApplying()) return false

    const { sessionUpdate: kind, state } = update
    const { replay } = recorder
    const isLive = replay === undefined
    // A state is the session's present one, even amid its history. The rest of a second replay has been seen before.
    const call = kind === "state_update" || !replay?.isRepeat ? work.observe(update) : undefined
    if (call !== undefined && timers?.observe(call, update, !isLive)) remember()

    if (kind === "state_update" && state === "idle") turns.resting(outcomeOf(update))
    else if (kind === "state_update" && state !== "unknown" && isOpen) turns.working(2)
    else if (kind === "compaction_update" && isLive) history.rewritten()
    replay?.search?.observe(update)
    if (isLive) {
      // Qwen Code tells its usage with a chunk, and not in its answer.
      last.usage ??= Wire.fields(update._meta).usage
      excerpts.observe(update)
      watcher?.update?.(update)
    }
    return recorder.take(update)
  }

  /** Sends a request that opens the session. The state changes as its answer is read, before any frame that follows. */
  const establish = ({ method, params, call }: Opening.Relayed, replay: Omit<Recorder.Replay, "isRepeat">) =>
    Effect.callback<void, AdapterError>((resume) => {
      const wasOpen = isOpen
      recorder.replay = { ...replay, isRepeat: wasOpen }
      if (method !== "session/fork") sessionId = Wire.text(params.sessionId)
      const prepared = profile.setup?.(params, launch) ?? params
      client(call).call(method, prepared, Schema.Unknown, (exit, error) => {
        if (Exit.isSuccess(exit)) {
          const answer = Wire.fields(exit.value)
          sessionId = Wire.text(answer.sessionId) ?? sessionId
          settings.replace(Controls.merge({}, answer))
          // Version 2 may name its commands here, and in no update.
          const { availableCommands } = answer
          if (availableCommands && isEditors && !wasOpen) {
            emit({ _tag: "Update", update: { sessionUpdate: "available_commands_update", availableCommands } })
          }
        }
        recorder.replay = undefined
        isOpen = wasOpen || (Exit.isSuccess(exit) && sessionId !== undefined)
        if (!wasOpen) work.turnEnded({ state: "cancelled" })
        if (Exit.isFailure(exit))
          resume(Effect.mapError(exit, (_) => Opening.classify(_, error, "sessionId" in params)))
        else resume(isOpen ? Effect.void : Opening.nameless)
      })
    })

  // A resume may leave out the list of servers, which a load must have.
  const own = ({ method, params }: Opening.Plan): Opening.Relayed => ({
    method,
    params: { mcpServers: [], ...options.setup(), ...params },
    call: peer.call,
  })

  /** The editor's own request opens it, and the thread records the history that the agent replays. */
  const adopt = Effect.fnUntraced(function* (first: Opening.Relayed) {
    const search = Replay.search(undefined)
    yield* establish(first, { to: "all", search })
    const isWhole = first.method === "session/new" || Opening.replaysAll(first)
    const answered = !isWhole || !search.isEmpty()
    history.begin(sessionId ?? "", { ...Checkpoint.empty, answered, dialect: greeting.dialect, isMirror: isWhole })
  })

  const restore = Effect.fnUntraced(function* ({ resume, cwd, settings: values, checkpoint }: Recorded) {
    const known = yield* Checkpoint.read(checkpoint)
    let kept = (resume !== null && known) || { ...Checkpoint.empty, controls: known?.controls ?? {} }
    const compare =
      resume === null || known === undefined
        ? Effect.succeed(resume === null)
        : History.isUnchanged(profile.historyFiles, { env, cwd, sessionId: resume }, known)
    const wasUnchanged = yield* compare
    const plan = yield* Opening.plan(greeting, resume, profile.historyFiles !== undefined && kept.saved !== null)
    if (plan.proof === "refusal") {
      const stranger = client().request(plan.method, { ...options.setup(), sessionId: randomUUID() }, Schema.Unknown)
      if (yield* Effect.isSuccess(stranger)) return yield* damaged("the agent opens any session id")
      note("The agent cannot replay its history, so only the session's id was verified.")
    }

    const search = Replay.search(known)
    yield* establish(own(plan), { to: "nobody", search })
    const shortfall = plan.proof === "replay" ? search.shortfall() : undefined
    if (shortfall !== undefined) {
      if (!kept.mayBeShorter || search.isEmpty()) return yield* damaged(shortfall)
      const shorter = Recovery.shortened(kept, shortfall)
      kept = shorter.checkpoint
      note(shorter.note)
    }

    // Codex unpacks a file that it had compressed only as it resumes.
    const isUnchanged = wasUnchanged || (yield* compare)
    if (kept.closedSize !== null && !isUnchanged) note("The session was used outside Torpor meanwhile.")
    const { version, dialect } = greeting
    const wasMirror = known === undefined || (known.isMirror && known.dialect === dialect)
    const isMirror = isUnchanged && wasMirror && (version === 1 || isEditors)
    history.begin(sessionId ?? "", { ...kept, answered: kept.answered || !search.isEmpty(), dialect, isMirror })
    yield* settings.apply({ values, extras: Controls.extras(kept.controls), optional: Opening.optional(known, values) })
  })

  const reload: Reload.Reload = Reload.make({
    ...parts,
    establish: (request) => establish(request, { to: "editor" }),
    onOpened: Effect.andThen(Effect.sync(announce), watcher?.opened ?? Effect.void),
  })

  const open: Session["open"] = Effect.fnUntraced(function* (recorded, first) {
    greeting = yield* options.greeting
    const known = yield* Checkpoint.read(recorded.checkpoint)
    const isBlank = recorded.resume !== null && known !== undefined && Checkpoint.size(known) === 0
    // An agent that died in the first turn may have saved nothing, and then there is no conversation to lose.
    const opened: Effect.Effect<void, AdapterError> = first === undefined ? restore(recorded) : adopt(first)
    const startAnew = Effect.as(restore({ ...recorded, resume: null }), true)
    const anew = yield* Effect.catch(Effect.as(opened, false), (error) =>
      error.kind === "history" && isBlank && first === undefined ? startAnew : Effect.fail(error),
    )
    yield* watcher?.opened ?? Effect.void
    if (history.checkpoint().answered) yield* history.advance
    remember()
    return {
      nativeSessionId: history.nativeId(),
      accepted: settings.accepted(),
      checkpoint: history.checkpoint(),
      anew,
    }
  })

  /** Not while the last turn is still being marked: that was a moment ago. */
  const lookAround = Effect.suspend(() =>
    turns.isRunning() ? Effect.void : Effect.asVoid(tidying.withPermitsIfAvailable(1)(history.lookAround)),
  )

  /** Waits for what the last turn left to do, on which the answer may depend. A closed session is doing nothing. */
  const whileOpen = (look: Session["probe"]): Session["probe"] =>
    Effect.andThen(tidying.withPermit(Effect.void), () => (isOpen ? look : Effect.succeed([])))
  const release = watcher?.release?.pipe(Effect.tap(({ length }) => Effect.sync(() => (isOpen &&= length > 0))))
  const hasWorked = () => isPrompted
  const probe = Probe.make({ ...options, ...parts, hasWorked, timers, watcher })

  return {
    id: () => sessionId,
    nativeId: history.nativeId,
    hasId: (id) => id === sessionId || id === history.nativeId(),
    controls: settings.controls,
    isRunning: turns.isRunning,
    always: Always.make(profile, launch, work.call),
    open,
    reload: reload.run,
    beginClose: () => turns.isRunning() && history.cutOff(),
    hasSubagent: recorder.hasSubagent,
    submit: ({ id, content }, call) =>
      Effect.andThen(lookAround, () => {
        const refusal = reload.refusal()
        if (refusal !== undefined) return refusal
        let unsent: Effect.Effect<void, AdapterError> = Effect.void
        isPrompted = true
        last = { prompt: Wire.text(content.find((block) => !isNotice(block))?.text)?.trimStart() ?? "", answer: {} }
        turns.prompted(id, greeting.version)
        watcher?.prompted?.(content)
        for (const block of id === null ? content : []) {
          emit({ _tag: "Update", update: { sessionUpdate: "user_message_chunk", content: block } })
        }
        const params = { sessionId, prompt: profile.joinsText ? Notice.joined(content) : content }
        client(call).call("session/prompt", params, Wire.Fields, (exit, error) => {
          if (Exit.isSuccess(exit)) {
            last.answer = exit.value
            const isOver = greeting.version === 1 || history.isRepeat(Wire.text(exit.value.messageId))
            answered(isOver ? outcomeOf(exit.value) : undefined)
          }
          // With the agent gone, nobody knows whether the message ran. If it had gone before this call, it did not.
          else if (error?.code === null) unsent = Exit.asVoid(exit)
          else turns.answered(failed(error ? RpcAgent.describe(error, secrets()) : "a malformed answer"))
        })
        return unsent
      }),
    cancel: Effect.sync(() => peer.notify("session/cancel", { sessionId })),
    configure: (values) =>
      Effect.map(settings.apply({ values }), () => {
        remember()
        return settings.accepted()
      }),
    receive: ({ id, method, params: raw }) => {
      const params = Wire.fields(raw)
      const { update } = params
      if (method === "session/update" && Wire.isUpdate(update)) {
        if (params.sessionId !== sessionId && recorder.hasSubagent(params.sessionId))
          return recorder.take(update, params.sessionId)
        return onUpdate(profile.translate?.(update) ?? update)
      }
      watcher?.receive?.(method, params)
      return id !== undefined || params.sessionId === undefined || !(settings.isApplying() || recorder.isHiding())
    },
    observe: (method, params, result) => {
      if (Controls.isChange(method)) return settings.observe({ method, params }, result)
      if (method === "session/delete") history.moveTo(undefined)
      if (method === "session/close" || method === "session/delete" || Wire.isArchive(method)) isOpen = false
      else {
        history.rewritten()
        history.record({ isMirror: false })
        tidy()
      }
    },
    isBehind: Effect.suspend(() =>
      isOpen && !turns.isRunning() ? history.wentOnElsewhere : Effect.succeed(false),
    ).pipe(Semaphore.withPermit(tidying)),
    probe: whileOpen(probe),
    release: release && whileOpen(release),
    dismiss: Effect.suspend(() => {
      const wasOpen = isOpen
      isOpen = false
      if (!wasOpen) return Effect.void
      return Effect.asVoid(greeting.closes ? request("session/close") : (watcher?.release ?? Effect.void))
    }),
    persistence: Effect.gen(function* () {
      remember()
      yield* watcher?.saved ?? Effect.void
      return yield* history.confirm
    }).pipe(Semaphore.withPermit(tidying)),
  }
})
