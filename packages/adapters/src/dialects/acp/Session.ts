/**
 * One session of an ACP agent. It does not own the agent's process, which may hold others, and it does not answer the
 * agent's requests: the adapter does both for a thread of its own, and the editor proxy for an editor's.
 */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type {
  AdapterError,
  Connection,
  Evidence,
  Launch,
  Report,
  Session as Recorded,
} from "@torpor/core/adapter/Adapter"
import type { Agent } from "@torpor/core/config/Config"
import type { Env } from "@torpor/core/model/Thread"
import type { Peer } from "@torpor/core/wire/JsonRpc"
import * as RpcAgent from "../../wire/RpcAgent.ts"
import * as Always from "./Always.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Controls from "./Controls.ts"
import * as History from "./History.ts"
import * as Inbox from "./Inbox.ts"
import * as Opening from "./Opening.ts"
import * as Probe from "./Probe.ts"
import type { Context, Profile } from "./Profile.ts"
import * as Prompts from "./Prompts.ts"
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

export interface Session extends Inbox.Inbox, Pick<Connection, "cancel" | "configure" | "release" | "isBehind"> {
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
  readonly reload: Opening.Opener["reload"]
  readonly submit: Prompts.Prompts["send"]
  readonly probe: NonNullable<Connection["probe"]>
  /** Takes in what the agent has done at an editor's request. */
  readonly observe: (method: string, params: Wire.Fields, result: unknown) => void
  /** Says that a close begins, which may cut a turn short. */
  readonly beginClose: () => void
  /** Closes the session, where the agent can, and leaves the agent running. */
  readonly dismiss: Effect.Effect<void, AdapterError>
  readonly persistence: Evidence
}

/** What the modules of one session share. */
export interface Parts extends Pick<Context, "work" | "turns" | "settings" | "history"> {
  readonly options: Options
  readonly timers: Timers.Timers | undefined
  readonly secrets: () => Env
  /** `call` sends an editor's request in place of Torpor's own. */
  readonly client: (call?: Peer["call"]) => RpcAgent.Client
  /** Puts the settings and the timers in the checkpoint. */
  readonly remember: () => void
  readonly fork: (task: Effect.Effect<void>) => void
  /** Runs a task between turns, and then marks the end of the history. */
  readonly tidy: (first?: Effect.Effect<void, AdapterError>) => void
}

export const make: (options: Options) => Effect.Effect<Session, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { profile, launch, peer, isEditors } = options
  const { emit, env } = launch
  const fork = yield* FiberSet.makeRuntime()
  const secrets = () => Wire.secrets(env, options.setup().mcpServers)
  const client = (call = peer.call) => RpcAgent.client({ ...peer, call }, secrets())
  const history = History.make(profile.historyFiles, launch)
  const work = Work.make(
    () => emit({ _tag: "WorkChanged" }),
    () => turns.isRunning(),
  )
  const restored = Checkpoint.from(launch.session.checkpoint)?.timers ?? []
  const timers = profile.timers && (yield* Timers.make(profile.timers, restored, env.TZ))
  const tidying = Semaphore.makeUnsafe(1)

  const request: Context["request"] = (method, params) =>
    Effect.suspend(() =>
      Effect.map(client().request(method, { sessionId: opener.sessionId(), ...params }, Schema.Unknown), Wire.fields),
    )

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
    if (opener.replay() !== undefined || !opener.isOpen() || opener.refusal()) return
    emit({ _tag: "Changed", accepted: Controls.settings(settings.controls()) })
    remember()
  }
  const settings = Settings.make({
    version: () => opener.greeting().version,
    request,
    onChange: announce,
    onLost: (text) => emit({ _tag: "Note", text }),
  })

  /** It yields first, so that the turn's end reaches the reader before any file is read. The close finds what fails here. */
  const tidy = (first: Effect.Effect<void, AdapterError> = Effect.void) =>
    void fork(
      Effect.forEach([Effect.yieldNow, first, history.advance], Effect.exit).pipe(Semaphore.withPermit(tidying)),
    )

  const turns: Turns.Turns = Turns.make(emit, (outcome) => prompts.turnEnded(outcome))
  const parts: Parts = { options, work, turns, settings, history, timers, secrets, client, remember, fork, tidy }
  const opener: Opening.Opener = Opening.make(parts)
  const { greeting, sessionId, isOpen } = opener
  const isSettled = () => isOpen() && opener.replay() === undefined && !settings.isApplying()
  const context = { ...parts, launch, greeting, sessionId, request, isSettled }
  const watcher = yield* profile.watch?.(context) ?? Effect.undefined
  const prompts = Prompts.make(parts, opener, watcher)

  /** Not while the last turn is still being marked: that was a moment ago. */
  const lookAround = Effect.suspend(() =>
    turns.isRunning() ? Effect.void : Effect.asVoid(tidying.withPermitsIfAvailable(1)(history.lookAround)),
  )

  /** Waits for what the last turn left to do, on which the answer may depend. A closed session is doing nothing. */
  const whileOpen = (look: Session["probe"]): Session["probe"] =>
    Effect.andThen(tidying.withPermit(Effect.void), () => (isOpen() ? look : Effect.succeed([])))
  const release = watcher?.release?.pipe(
    Effect.tap(({ length }) => (length === 0 ? Effect.sync(opener.closed) : Effect.void)),
  )

  return {
    ...Inbox.make(parts, opener, prompts, watcher),
    id: sessionId,
    nativeId: history.nativeId,
    hasId: (id) => id === sessionId() || id === history.nativeId(),
    controls: settings.controls,
    isRunning: turns.isRunning,
    always: Always.make(profile, launch, work.call),
    open: Effect.fnUntraced(function* (recorded, first) {
      const anew = yield* opener.open(recorded, first)
      yield* watcher?.opened ?? Effect.void
      if (history.checkpoint().answered) yield* history.advance
      remember()
      return {
        nativeSessionId: history.nativeId(),
        accepted: settings.accepted(),
        checkpoint: history.checkpoint(),
        anew,
      }
    }),
    reload: Effect.fnUntraced(function* (request) {
      yield* opener.reload(request)
      announce()
      yield* watcher?.opened ?? Effect.void
    }),
    beginClose: () => turns.isRunning() && history.cutOff(),
    submit: (message, call) => Effect.andThen(lookAround, () => opener.refusal() ?? prompts.send(message, call)),
    cancel: Effect.sync(() => peer.notify("session/cancel", { sessionId: sessionId() })),
    configure: (values) =>
      Effect.map(settings.apply({ values }), () => {
        remember()
        return settings.accepted()
      }),
    observe: (method, params, result) => {
      if (Controls.isChange(method)) return settings.observe({ method, params }, result)
      if (method === "session/delete") history.moveTo(undefined)
      if (method === "session/close" || method === "session/delete" || Wire.isArchive(method)) opener.closed()
      else {
        history.rewritten()
        history.record({ isMirror: false })
        tidy()
      }
    },
    isBehind: Effect.suspend(() =>
      isOpen() && !turns.isRunning() ? history.wentOnElsewhere : Effect.succeed(false),
    ).pipe(Semaphore.withPermit(tidying)),
    probe: whileOpen(Probe.make(parts, opener, prompts, watcher)),
    release: release && whileOpen(release),
    dismiss: Effect.suspend(() => {
      if (!isOpen()) return Effect.void
      opener.closed()
      return Effect.asVoid(greeting().closes ? request("session/close") : (watcher?.release ?? Effect.void))
    }),
    persistence: Effect.gen(function* () {
      remember()
      yield* watcher?.saved ?? Effect.void
      return yield* history.confirm
    }).pipe(Semaphore.withPermit(tidying)),
  }
})
