/** Opens a session in the agent, checks that it is the recorded one, and knows whether it is open. */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { AdapterError, type Session as Recorded } from "@torpor/core/adapter/Adapter"
import { settingNames } from "@torpor/core/model/Thread"
import type { Peer, RpcError } from "@torpor/core/wire/JsonRpc"
import { damaged } from "../../agents/HistoryFiles.ts"
import * as Secrets from "../../agents/Secrets.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Controls from "./Controls.ts"
import * as History from "./History.ts"
import * as Recovery from "./Recovery.ts"
import * as Replay from "./Replay.ts"
import type { Parts } from "./Session.ts"
import * as Settings from "./Settings.ts"
import * as Wire from "./Wire.ts"

interface Plan {
  readonly method: string
  readonly params: Wire.Fields
  /** What is left to show that the history is there: the agent's replay, or its refusal of an id that it cannot have. */
  readonly proof?: "replay" | "refusal"
}

/** A request of an editor's that takes the place of Torpor's own. Its answer goes to the editor too. */
export interface Relayed {
  readonly method: string
  readonly params: Wire.Fields
  readonly call: Peer["call"]
}

export const replaysAll = ({ method, params }: Omit<Relayed, "call">): boolean =>
  method === "session/load" || Wire.fields(params.replayFrom).type === "start"

export const CANNOT_RESUME = "the agent can neither load nor resume a session"

/** `isChecked` says that the agent's own file of the session has been checked, which spares the replay. */
const planOf = (
  agent: Wire.Greeting,
  sessionId: string | null,
  isChecked: boolean,
): Effect.Effect<Plan, AdapterError> => {
  if (sessionId === null) return Effect.succeed({ method: "session/new", params: {} })
  const resume = { method: "session/resume", params: { sessionId } }
  // In version 1, an agent that has replayed nothing has nothing to anchor the next prompt's cursor to.
  const anchors = agent.version === 1 && agent.replays && Wire.fields(agent.client.session).cursors
  if (isChecked && anchors) return Effect.succeed({ ...resume, method: "session/load" })
  if (agent.resumes && isChecked) return Effect.succeed(resume)
  if (agent.version === 2) {
    return Effect.succeed({ ...resume, params: { sessionId, replayFrom: { type: "start" } }, proof: "replay" })
  }
  if (agent.replays) return Effect.succeed({ ...resume, method: "session/load", proof: "replay" })
  if (agent.resumes) return Effect.succeed({ ...resume, proof: "refusal" })
  return new AdapterError({ kind: "history", message: CANNOT_RESUME })
}

/**
 * The settings that may fail to take on a wake. The host refuses a mode or a model that has changed, and offers to adopt
 * it. A thinking level belongs to a model, and may be left over from an earlier one.
 */
const optional = (
  known: Checkpoint.Checkpoint | undefined,
  model: string | undefined,
): ReadonlyArray<Controls.Name> => {
  if (known === undefined) return []
  return model === Controls.settings(known.controls).model ? settingNames : ["thinking", "permissionMode"]
}

const NOT_FOUND = -32002

/** Only some agents use ACP's code for a session that they do not have. These are the words of the others. */
const UNKNOWN_SESSION =
  /session .{0,50}not found|no rollout|invalid session|no previous sessions|unknown session|service failure \(service: session/i

const classify = (failure: AdapterError, error: RpcError | undefined, resumes: boolean): AdapterError => {
  const message = Secrets.without(failure.message, {})
  const of = (kind: AdapterError["kind"]) => new AdapterError({ kind, message, code: failure.code })
  if (!resumes || error === undefined || error.code === null || error.code === Wire.AUTH_REQUIRED)
    return of(failure.kind)
  if (/active.writer/i.test(message)) return of("held")
  return of(error.code === NOT_FOUND || UNKNOWN_SESSION.test(message) ? "history" : failure.kind)
}

/** What an agent sends while it answers a request that opens the session is its history. */
interface Replaying {
  /** Who has yet to see it. */
  readonly to: "nobody" | "editor" | "all"
  /** Whether this connection has seen it before. */
  readonly isRepeat: boolean
  readonly search?: Replay.Search
}

export interface Opener {
  readonly greeting: () => Wire.Greeting
  readonly sessionId: () => string | undefined
  readonly isOpen: () => boolean
  readonly replay: () => Replaying | undefined
  /** Why the session must take no message. */
  readonly refusal: () => AdapterError | undefined
  /** `first` opens a session of which the thread has no record yet. Gives whether it had to start anew. */
  readonly open: (recorded: Recorded, first?: Relayed) => Effect.Effect<boolean, AdapterError>
  /** Lets an editor load a session that is open already. The load resets its settings, so they are put back. */
  readonly reload: (request: Relayed) => Effect.Effect<void, AdapterError>
  readonly closed: () => void
}

export const make = ({ options, client, work, turns, settings, history }: Parts): Opener => {
  const { profile, launch, peer, isEditors = false } = options
  const { emit, env } = launch
  const note = (text: string) => emit({ _tag: "Note", text })

  let greeting = Wire.greeting({}, {})
  let sessionId: string | undefined
  let isOpen = false
  let replay: Replaying | undefined
  let refusal: AdapterError | undefined

  /** Sends a request that opens the session. The state changes as its answer is read, before any frame that follows. */
  const establish = ({ method, params, call }: Relayed, replaying: Omit<Replaying, "isRepeat">) =>
    Effect.callback<void, AdapterError>((resume) => {
      const wasOpen = isOpen
      replay = { ...replaying, isRepeat: wasOpen }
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
        replay = undefined
        isOpen = wasOpen || (Exit.isSuccess(exit) && sessionId !== undefined)
        if (!wasOpen) work.turnEnded({ state: "cancelled" })
        if (Exit.isFailure(exit)) resume(Effect.mapError(exit, (_) => classify(_, error, "sessionId" in params)))
        else if (isOpen) resume(Effect.void)
        else resume(new AdapterError({ kind: "agent", message: "the agent gave the session no id" }))
      })
    })

  /** The editor's own request opens it, and the thread records the history that the agent replays. */
  const adopt = Effect.fnUntraced(function* (first: Relayed) {
    const search = Replay.search(undefined)
    yield* establish(first, { to: "all", search })
    const isWhole = first.method === "session/new" || replaysAll(first)
    const answered = !isWhole || !search.isEmpty()
    history.begin(sessionId ?? "", { ...Checkpoint.empty, answered, dialect: greeting.dialect, isMirror: isWhole })
  })

  const restore = Effect.fnUntraced(function* (
    { resume, cwd, settings: values }: Recorded,
    known?: Checkpoint.Checkpoint,
  ) {
    let kept = (resume !== null && known) || { ...Checkpoint.empty, controls: known?.controls ?? {} }
    const compare =
      resume === null || known === undefined
        ? Effect.succeed(resume === null)
        : History.isUnchanged(profile.historyFiles, { env, cwd, sessionId: resume }, known)
    const wasUnchanged = yield* compare
    const plan = yield* planOf(greeting, resume, profile.historyFiles !== undefined && kept.saved !== null)
    if (plan.proof === "refusal") {
      const stranger = client().request(plan.method, { ...options.setup(), sessionId: randomUUID() }, Schema.Unknown)
      if (yield* Effect.isSuccess(stranger)) return yield* damaged("the agent opens any session id")
      note("The agent cannot replay its history, so only the session's id was verified.")
    }

    const search = Replay.search(known)
    // A resume may leave out the list of servers, which a load must have.
    const params = { mcpServers: [], ...options.setup(), ...plan.params }
    yield* establish({ method: plan.method, params, call: peer.call }, { to: "nobody", search })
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
    yield* settings.apply({ values, extras: Controls.extras(kept.controls), optional: optional(known, values.model) })
  })

  return {
    greeting: () => greeting,
    sessionId: () => sessionId,
    isOpen: () => isOpen,
    replay: () => replay,
    refusal: () => refusal,
    open: Effect.fnUntraced(function* (recorded, first) {
      greeting = yield* options.greeting
      const known = yield* Checkpoint.read(recorded.checkpoint)
      if (first !== undefined) return yield* Effect.as(adopt(first), false)
      // An agent that died in the first turn may have saved nothing, and then there is no conversation to lose.
      const isBlank = recorded.resume !== null && known !== undefined && Checkpoint.size(known) === 0
      return yield* Effect.catch(Effect.as(restore(recorded, known), false), (error) =>
        error.kind === "history" && isBlank
          ? Effect.as(restore({ ...recorded, resume: null }, known), true)
          : Effect.fail(error),
      )
    }),
    reload: Effect.fnUntraced(function* (request) {
      const wanted = Settings.kept(settings.controls(), request.params)
      // What a running turn sends meanwhile cannot be told from the replay.
      if (turns.isRunning()) history.record({ isMirror: false })
      yield* establish(request, { to: "editor" })
      // The mode may be a wider one now. If it stays so, the session must not go on, and a wake verifies it.
      yield* Effect.tapError(settings.apply(wanted), (error) => {
        const message = `its settings could not be put back after a load (${error.message}); \`torpor unload\` mends that`
        return Effect.sync(() => (refusal = new AdapterError({ kind: "agent", message })))
      })
    }),
    closed: () => void (isOpen = false),
  }
}
