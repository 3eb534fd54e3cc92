/** The lifecycle of one thread, as a pure function. The actor only runs it. */
import type { Outcome } from "../adapter/Adapter.ts"
import type { Reason } from "../model/TorporError.ts"
import type { Plan } from "./Closing.ts"
import type { TurnState } from "../model/Event.ts"
import type * as Thread from "../model/Thread.ts"

export interface State {
  readonly phase: "unloaded" | "loading" | "loaded" | "switching" | "unloading" | "quarantined"
  /** The turn that the agent is working on: a user's message, or one that the agent began. */
  readonly turn: { readonly id: string; readonly byAgent: boolean } | null
  /** Stored messages that the agent has not seen, in order. */
  readonly queue: ReadonlyArray<string>
  /** The queued message that the connection is being made ready for, or is ready for. */
  readonly next: { readonly id: string; readonly isReady: boolean } | null
  /** Whether somebody has asked for the agent since the last crash. Nothing loads or is submitted without it. */
  readonly wanted: boolean
  /** A refused resume, and the turns that fail with it once its connection is closed again. */
  readonly refusal: { readonly error: Reason; readonly turns: ReadonlyArray<string> } | null
}

export type Input =
  // From clients
  | { readonly _tag: "Message"; readonly id: string }
  | { readonly _tag: "Wake" }
  | { readonly _tag: "Cancel"; readonly ids: ReadonlyArray<string> }
  | { readonly _tag: "Halt"; readonly why: string }
  | { readonly _tag: "Switch" }
  | { readonly _tag: "Unload"; readonly plan: Plan }
  | { readonly _tag: "Recover"; readonly plan: Plan }
  // From the agent
  | { readonly _tag: "TurnStarted"; readonly id: string }
  | { readonly _tag: "TurnEnded"; readonly messageId: string | null; readonly outcome: Outcome }
  | { readonly _tag: "Exited"; readonly detail: string }
  // From slow work that was forked
  | { readonly _tag: "Opened" }
  | { readonly _tag: "NotOpened"; readonly error: Reason; readonly launched: boolean }
  /** With `error`, the connection could not be made ready for that message. */
  | { readonly _tag: "Prepared"; readonly id: string; readonly error?: Reason | undefined }
  | { readonly _tag: "NotSubmitted"; readonly id: string; readonly error: Reason }
  /** The store did not take the word that this message is being submitted. */
  | { readonly _tag: "NotSaved"; readonly id: string }
  | { readonly _tag: "Switched" }
  /** With `exited`, the connection has meanwhile ended, or failed to open again, and must take no message. */
  | { readonly _tag: "CloseRefused"; readonly exited?: string | undefined }
  | { readonly _tag: "Closed" }
  /** A receipt fell short, or the actor itself failed. */
  | { readonly _tag: "Doubt"; readonly detail: string }

export type Action =
  | { readonly _tag: "Open" }
  | { readonly _tag: "Prepare"; readonly id: string }
  | { readonly _tag: "Submit"; readonly id: string }
  | { readonly _tag: "Interrupt" }
  | { readonly _tag: "Close"; readonly plan: Plan }
  | {
      readonly _tag: "Record"
      readonly id: string
      readonly state: TurnState
      readonly stopReason?: string
      readonly error?: Reason
    }

export type Step = readonly [State, ...ReadonlyArray<Action>]

export const initial = (phase: State["phase"], queue: ReadonlyArray<string> = []): State => ({
  phase,
  turn: null,
  queue,
  next: null,
  wanted: false,
  refusal: null,
})

/** The state that users see. */
export const shown = ({ phase, turn }: State): Thread.State =>
  phase === "switching" || (phase === "loaded" && turn !== null) ? "busy" : phase === "loaded" ? "idle" : phase

/** Whether no forked work is about to change the phase. */
export const isSettled = ({ phase }: State): boolean =>
  phase === "unloaded" || phase === "loaded" || phase === "quarantined"

/** `thread` is the thread's name, for errors. An input that a phase does not list changes nothing. */
export const transition = (thread: string, state: State, input: Input): Step => {
  const [next, ...actions] = react(thread, state, input)
  const [last, ...more] = advance(next)
  return [last, ...actions, ...more]
}

const react = (thread: string, state: State, input: Input): Step => {
  const { phase, turn, queue } = state

  /** Queued messages stay, and those who wait for them are told why. */
  const halt = (next: State, error: Reason): Step => [
    { ...next, wanted: false },
    ...(next.wanted ? next.queue.map((id) => record(id, "queued", error)) : []),
  ]
  /** The connection is over. Nobody can say any longer whether its turn ran, so it is never sent again. */
  const letGo = (phase: State["phase"], refusal = state.refusal): Step => {
    const refused = queue.filter((id) => refusal?.turns.includes(id))
    return [
      { ...state, phase, turn: null, next: null, refusal: null, queue: queue.filter((id) => !refused.includes(id)) },
      ...(turn === null ? [] : [record(turn.id, "unknown", { _tag: "TurnFailed", thread, detail: LOST })]),
      ...refused.map((id) => record(id, "failed", refusal?.error)),
    ]
  }

  const unsaved: Reason = { _tag: "StillQueued", thread, detail: "the store cannot be written" }

  // In any phase
  switch (input._tag) {
    case "Message":
      return [{ ...state, queue: [...queue, input.id], wanted: true }]
    case "Wake":
      return [{ ...state, wanted: true }]
    case "Halt":
      return halt(state, { _tag: "StillQueued", thread, detail: input.why })
    case "Cancel": {
      const kept = queue.filter((id) => !input.ids.includes(id))
      return [
        { ...state, queue: kept, wanted: state.wanted && kept.length > 0 },
        ...queue.filter((id) => !kept.includes(id)).map((id) => record(id, "cancelled", { _tag: "Cancelled", thread })),
        ...(turn !== null && input.ids.includes(turn.id) ? [{ _tag: "Interrupt" } as const] : []),
      ]
    }
    case "TurnStarted":
      if (turn !== null) return [state]
      return [{ ...state, turn: { id: input.id, byAgent: true } }, record(input.id, "submitted")]
    case "TurnEnded":
      if (turn === null || input.messageId !== (turn.byAgent ? null : turn.id)) return [state]
      return [{ ...state, turn: null }, ended(thread, turn.id, input.outcome)]
    case "Prepared": {
      const { id, error } = input
      if (state.next?.id !== id) return [state]
      if (!queue.includes(id)) return [{ ...state, next: null }]
      if (error === undefined) return [{ ...state, next: { id, isReady: true } }]
      const kept = queue.filter((other) => other !== id)
      return [
        { ...state, next: null, queue: kept, wanted: state.wanted && kept.length > 0 },
        record(id, "failed", error),
      ]
    }
    case "NotSubmitted":
      return turn?.id === input.id ? [{ ...state, turn: null }, record(input.id, "failed", input.error)] : [state]
    case "NotSaved":
      return halt({ ...state, turn: null, queue: [input.id, ...queue], wanted: true }, unsaved)
    case "Doubt": {
      const [next, ...lost] = letGo("quarantined")
      const [last, ...held] = halt(next, { _tag: "Quarantined", thread, detail: input.detail })
      return [last, ...lost, ...held]
    }
  }

  switch (phase) {
    case "loading":
      if (input._tag === "Opened") return [{ ...state, phase: "loaded" }]
      if (input._tag === "NotOpened") {
        if (input.error._tag === "StoreFailed" && !input.launched) return halt({ ...state, phase: "unloaded" }, unsaved)
        const refusal = { error: input.error, turns: queue }
        if (input.launched) return close({ ...state, wanted: false, refusal }, { reason: "refused" })
        const [next, ...failed] = letGo("unloaded", refusal)
        return [{ ...next, wanted: false }, ...failed]
      }
      break

    case "loaded":
    case "switching":
      if (input._tag === "Switch") return [{ ...state, phase: "switching" }]
      if (input._tag === "Switched") return [{ ...state, phase: "loaded" }]
      if (input._tag === "Unload") return close(state, input.plan)
      if (input._tag === "Exited") {
        const [next, ...held] = halt(state, { _tag: "StillQueued", thread, detail: input.detail })
        return [...close(next, { reason: "crash" }), ...held]
      }
      break

    case "unloading":
      if (input._tag === "CloseRefused") {
        const loaded: State = { ...state, phase: "loaded" }
        return input.exited === undefined ? [loaded] : react(thread, loaded, { _tag: "Exited", detail: input.exited })
      }
      if (input._tag === "Closed") return letGo("unloaded")
      break

    case "quarantined":
      if (input._tag === "Recover") return close(state, input.plan)
      if (input._tag === "Closed") return letGo("unloaded")
      break

    case "unloaded":
      break
  }
  return [state]
}

/** What a wanted thread does next by itself: load, get ready for its oldest message, or submit that. */
const advance = (state: State): Step => {
  if (!state.wanted) return [state]
  if (state.phase === "unloaded") return [{ ...state, phase: "loading" }, { _tag: "Open" }]
  if (state.phase !== "loaded") return [state]
  const [id, ...queue] = state.queue
  if (id === undefined) return [{ ...state, wanted: false }]
  if (state.turn !== null || state.next?.isReady === false) return [state]
  if (state.next?.id !== id)
    return [
      { ...state, next: { id, isReady: false } },
      { _tag: "Prepare", id },
    ]
  return [
    { ...state, queue, next: null, turn: { id, byAgent: false }, wanted: queue.length > 0 },
    { _tag: "Submit", id },
  ]
}

const LOST = "the agent or its host went away, so it is not known whether the message ran. It is not sent again."

const close = (state: State, plan: Plan): Step => [
  { ...state, phase: "unloading" },
  { _tag: "Close", plan },
]

const record = (id: string, state: TurnState, error?: Reason): Action =>
  error === undefined ? { _tag: "Record", id, state } : { _tag: "Record", id, state, error }

const ended = (thread: string, id: string, outcome: Outcome): Action => {
  if (outcome.state === "completed") return { _tag: "Record", id, ...outcome }
  if (outcome.state === "cancelled") return record(id, "cancelled", { _tag: "Cancelled", thread })
  return record(id, "failed", { _tag: "TurnFailed", thread, detail: outcome.detail })
}
