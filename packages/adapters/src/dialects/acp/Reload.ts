/**
 * Opens a session that is open already: for an editor that loads it, or for a copy of its history. The thread's own
 * history cannot show a fork, a rewind or what was said elsewhere, so from there on the store builds on the agent's replay.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Update } from "@torpor/core/model/Event"
import * as Opening from "./Opening.ts"
import type { Context } from "./Profile.ts"
import type { Recorder, Replay } from "./Recorder.ts"
import * as Settings from "./Settings.ts"

export interface Reload {
  /** Lets an editor load the session. */
  readonly forEditor: (request: Opening.Relayed) => Effect.Effect<void, AdapterError>
  /**
   * Before a close: has the agent replay its history if the store lacks any, so that the next load needs no agent. The
   * session's updates stay hidden from then on. An interruption ends only the wait.
   */
  readonly beforeClose: Effect.Effect<void>
  /** Waits until no replay of Torpor's own is under way, which would undo a setting. Updates are then news again. */
  readonly finished: Effect.Effect<void>
  /** The same without the wait, for a close that is called off. */
  readonly stay: () => void
  /** Why the session must take no message. */
  readonly refusal: () => AdapterError | undefined
}

export interface Options extends Pick<Context, "launch" | "greeting" | "sessionId" | "turns" | "settings" | "history"> {
  readonly recorder: Recorder
  readonly establish: (request: Opening.Relayed, replay: Omit<Replay, "isRepeat">) => Effect.Effect<void, AdapterError>
  /** Torpor's own request, with all the parameters that open the session. */
  readonly own: (plan: Opening.Plan) => Opening.Relayed
  /** Waits for what the last turn left to do, and gives whether the session is open. */
  readonly isOpen: Effect.Effect<boolean>
  readonly onOpened: Effect.Effect<void, AdapterError>
}

export const make: (options: Options) => Effect.Effect<Reload, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { launch, greeting, sessionId, turns, settings, history, recorder } = options
  const fork = yield* FiberSet.makeRuntime()
  let copying: Effect.Effect<void> = Effect.void
  let refusal: AdapterError | undefined

  const lacksCopy = Effect.gen(function* () {
    // After Qwen Code's `/clear`, the id in its messages still replays the conversation from before.
    if (!(yield* options.isOpen) || turns.isRunning() || sessionId() !== history.nativeId()) return false
    yield* history.lookAround
    const { isMirror, saved } = history.checkpoint()
    return !isMirror && saved !== null
  })

  const reopen = Effect.fnUntraced(function* (request: Opening.Relayed, to: Replay["to"], copy?: Array<Update>) {
    const wanted = Settings.kept(settings.controls(), request.params)
    // What a running turn sends meanwhile cannot be told from the replay.
    if (turns.isRunning()) history.record({ isMirror: false })
    // Marked first, so that whatever another program adds meanwhile is noticed.
    const isMarked = copy !== undefined && (yield* Effect.isSuccess(history.advance))
    yield* options.establish(request, { to, copy })
    if (isMarked && !turns.isRunning()) {
      launch.emit({ _tag: "Replayed", updates: copy })
      history.record({ isMirror: true })
    }
    // The load has reset the mode, perhaps to a wider one. The session must not go on, and a wake verifies it.
    yield* Effect.tapError(settings.apply(wanted), (error) => {
      const message = `its settings could not be put back after a load (${error.message}); \`torpor unload\` mends that`
      return Effect.sync(() => (refusal = new AdapterError({ kind: "agent", message })))
    })
    yield* options.onOpened
  })

  const copy = Effect.gen(function* () {
    if (turns.isRunning()) return history.cutOff()
    if (!greeting().replays || refusal !== undefined || !(yield* lacksCopy)) return
    // A load may make the agent write, and what it wrote now would branch off before the other program's turns.
    if (yield* history.wentOnElsewhere) return
    const plan = yield* Opening.plan(greeting(), history.nativeId(), false)
    recorder.isMuted = true
    yield* reopen(options.own(plan), "nobody", [])
  })

  const finished = Effect.suspend(() => Effect.map(copying, () => void (recorder.isMuted = false)))

  return {
    forEditor: Effect.fnUntraced(function* (request) {
      yield* reopen(request, "editor", Opening.replaysAll(request) && (yield* lacksCopy) ? [] : undefined)
    }),
    beforeClose: Effect.suspend(() => (copying = Effect.asVoid(Fiber.await(fork(Effect.andThen(copying, copy)))))),
    stay: () => void fork(finished),
    finished,
    refusal: () => refusal,
  } satisfies Reload
})
