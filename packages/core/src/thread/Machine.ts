/** The lifecycle of one thread, as a pure function. The actor only runs it. */
import type { Outcome } from "../adapter/Adapter.ts"
import type { TurnState } from "../model/Event.ts"
import type { Reason } from "../model/TorporError.ts"
import type { Plan } from "./Closing.ts"
import type { Link } from "./Link.ts"
import { linkOf, type Phase, type Refusal, type State, type Turn, turnOf } from "./State.ts"

export type Input =
  // From clients
  | { readonly _tag: "Message"; readonly id: string }
  | { readonly _tag: "Wake" }
  | { readonly _tag: "Cancel"; readonly ids: ReadonlyArray<string> }
  /** Keep the queue, and send nothing from it until somebody asks again. */
  | { readonly _tag: "Halt"; readonly why: string }
  | { readonly _tag: "Switch" }
  /** An ordinary unload, which the agent or a message can still call off. */
  | { readonly _tag: "Unload"; readonly plan: Plan }
  | { readonly _tag: "Close"; readonly plan: Plan }
  | { readonly _tag: "Recover"; readonly plan: Plan }
  // From the agent
  | { readonly _tag: "TurnStarted"; readonly id: string }
  | { readonly _tag: "TurnEnded"; readonly messageId: string | null; readonly outcome: Outcome }
  | { readonly _tag: "Exited"; readonly detail: string }
  // From the work that an action forked
  | { readonly _tag: "Launched"; readonly link: Link }
  | { readonly _tag: "Opened" }
  | { readonly _tag: "NotOpened"; readonly error: Reason }
  | { readonly _tag: "Prepared"; readonly link: Link; readonly error?: Reason | undefined }
  /** With `error`, the agent has certainly not seen the message. */
  | { readonly _tag: "HandedOver"; readonly id: string; readonly error?: Reason | undefined }
  /** The store could not record that this message is being handed over. */
  | { readonly _tag: "NotSaved"; readonly id: string }
  | { readonly _tag: "Switched" }
  | { readonly _tag: "Consented" }
  | { readonly _tag: "CalledOff" }
  | { readonly _tag: "Closed" }
  /** A receipt fell short, or the actor itself failed. */
  | { readonly _tag: "Quarantine"; readonly detail: string }

export type Action =
  | { readonly _tag: "Launch" }
  | { readonly _tag: "Open"; readonly link: Link }
  | { readonly _tag: "Prepare"; readonly link: Link; readonly id: string }
  | { readonly _tag: "HandOver"; readonly link: Link; readonly id: string }
  | { readonly _tag: "Interrupt"; readonly link: Link }
  | { readonly _tag: "AskConsent"; readonly link: Link }
  | { readonly _tag: "CallOff"; readonly link: Link }
  /** With no link, the evidence is the process table and the agent's history. */
  | { readonly _tag: "GatherReceipt"; readonly link: Link | undefined; readonly plan: Plan }
  | { readonly _tag: "Release"; readonly link: Link }
  | {
      readonly _tag: "Record"
      readonly id: string
      readonly state: TurnState
      readonly stopReason?: string
      readonly error?: Reason
    }

export type Step = readonly [State, ...ReadonlyArray<Action>]

/** `thread` is the thread's name, for errors. An input that a phase does not list changes nothing. */
export const transition = (thread: string, state: State, input: Input): Step =>
  then(inAnyPhase(thread, state, input) ?? inPhase(thread, state, input) ?? [state], advance)

/** The first step of a thread that a dead host had loaded: its agent has as good as crashed. */
export const adopt = (queue: ReadonlyArray<string>, running: string | undefined): Step => {
  const turn: Turn | null = running === undefined ? null : { _tag: "Running", id: running }
  return close({ phase: { _tag: "Quarantined", link: undefined, turn }, queue, wanted: false }, { reason: "crash" })
}

const inAnyPhase = (thread: string, state: State, input: Input): Step | undefined => {
  const { phase, queue } = state
  const [link, turn] = [linkOf(phase), turnOf(phase)]
  switch (input._tag) {
    case "Message":
      return [{ ...state, queue: [...queue, input.id], wanted: true }]
    case "Wake":
      return [{ ...state, wanted: true }]
    case "Halt":
      return halt(state, { _tag: "StillQueued", thread, detail: input.why })
    case "Cancel": {
      const [next, ...cancelled] = drop(state, input.ids, "cancelled", { _tag: "Cancelled", thread })
      if (link === undefined || turn === null || !input.ids.includes(turn.id)) return [next, ...cancelled]
      const marked = turn._tag === "HandingOver" ? withTurn(next, { ...turn, isCancelled: true }) : next
      return [marked, ...cancelled, { _tag: "Interrupt", link }]
    }
    case "TurnStarted":
      if (turn !== null || link === undefined) return undefined
      return [withTurn(state, { _tag: "AgentsOwn", id: input.id }), record(input.id, "submitted")]
    case "TurnEnded":
      if (turn === null || input.messageId !== (turn._tag === "AgentsOwn" ? null : turn.id)) return undefined
      return [withTurn(state, null), ended(thread, turn.id, input.outcome)]
    case "HandedOver": {
      if (turn?._tag !== "HandingOver" || turn.id !== input.id) return undefined
      if (input.error !== undefined) return [withTurn(state, null), record(turn.id, "failed", input.error)]
      const running = withTurn(state, { _tag: "Running", id: turn.id })
      // The cancel may have reached the agent before the message did.
      return turn.isCancelled && link !== undefined ? [running, { _tag: "Interrupt", link }] : [running]
    }
    case "NotSaved":
      return halt({ ...withTurn(state, null), queue: [input.id, ...queue], wanted: true }, unwritable(thread))
    case "Quarantine": {
      const [next, ...lost] = endConnection(thread, state, { _tag: "Quarantined", link, turn: null })
      const calledOff: ReadonlyArray<Action> =
        phase._tag === "Consenting" ? [{ _tag: "CallOff", link: phase.link }] : []
      return then([next, ...lost, ...calledOff], (_) => halt(_, { _tag: "Quarantined", thread, detail: input.detail }))
    }
    default:
      return undefined
  }
}

const inPhase = (thread: string, state: State, input: Input): Step | undefined => {
  const { phase, queue } = state
  const to = (phase: Phase, ...actions: ReadonlyArray<Action>): Step => [{ ...state, phase }, ...actions]
  switch (phase._tag) {
    case "Unloaded":
      return undefined

    case "Launching":
      if (input._tag === "Launched") {
        return to({ _tag: "Opening", link: input.link, turn: null }, { _tag: "Open", link: input.link })
      }
      if (input._tag !== "NotOpened") return undefined
      if (input.error._tag === "StoreFailed") return halt({ ...state, phase: { _tag: "Unloaded" } }, unwritable(thread))
      return drop({ ...state, phase: { _tag: "Unloaded" } }, queue, "failed", input.error)

    case "Opening":
      if (input._tag === "Exited") return to({ ...phase, exited: input.detail })
      if (input._tag === "Opened") return to(loaded(phase))
      if (input._tag !== "NotOpened") return undefined
      return close({ ...state, wanted: false }, { reason: "refused" }, { error: input.error, turns: queue })

    case "Loaded":
    case "Preparing":
    case "Switching":
      if (input._tag === "Exited") return crash(thread, state, input.detail)
      if (input._tag === "Close") return close(state, input.plan)
      if (input._tag === "Switch" && phase._tag === "Loaded") return to({ ...phase, _tag: "Switching" })
      if (input._tag === "Switched" && phase._tag === "Switching") return to(loaded(phase))
      if (input._tag === "Unload" && phase._tag !== "Switching") {
        const { link, turn } = phase
        const preparing = phase._tag === "Preparing" ? phase.id : undefined
        return to({ _tag: "Consenting", link, turn, plan: input.plan, preparing }, { _tag: "AskConsent", link })
      }
      if (input._tag !== "Prepared" || phase._tag !== "Preparing" || input.link !== phase.link) return undefined
      if (input.error !== undefined) return drop({ ...state, phase: loaded(phase) }, [phase.id], "failed", input.error)
      // Meanwhile the message may have been cancelled, or the agent may have begun a turn of its own.
      if (queue[0] !== phase.id || !state.wanted || phase.turn !== null) return to(loaded(phase))
      return handOver(state, phase.link, phase.id)

    case "Consenting": {
      const { link, turn, plan, preparing, exited } = phase
      if (input._tag === "Exited") return to({ ...phase, exited: exited ?? input.detail })
      if (input._tag === "Consented") return close(state, plan)
      if (input._tag === "Prepared" && input.link === link && preparing !== undefined) {
        const next = { ...state, phase: { ...phase, preparing: undefined } }
        return input.error === undefined ? [next] : drop(next, [preparing], "failed", input.error)
      }
      if (input._tag !== "CalledOff") return undefined
      if (exited !== undefined) return crash(thread, state, exited)
      return to(preparing === undefined ? loaded(phase) : { _tag: "Preparing", link, turn, id: preparing })
    }

    // A close that a defect has interrupted may still end in a complete receipt.
    case "Quarantined":
    case "Closing": {
      if (phase._tag === "Quarantined" && input._tag === "Launched") return to({ ...phase, link: input.link })
      if (phase._tag === "Quarantined" && input._tag === "Recover") return close(state, input.plan)
      if (input._tag !== "Closed") return undefined
      const [next, ...lost] = endConnection(thread, state, { _tag: "Unloaded" })
      return phase.link === undefined ? [next, ...lost] : [next, { _tag: "Release", link: phase.link }, ...lost]
    }
  }
}

/** What a thread does next by itself: call an unload off, load, or get ready for its oldest message. */
const advance = (state: State): Step => {
  const { phase, queue } = state
  const [id] = queue
  if (phase._tag === "Consenting") {
    const isNeeded = phase.turn !== null || (state.wanted && phase.preparing === undefined)
    return isNeeded ? [state, { _tag: "CallOff", link: phase.link }] : [state]
  }
  if (!state.wanted) return [state]
  if (phase._tag === "Unloaded") return [{ ...state, phase: { _tag: "Launching" } }, { _tag: "Launch" }]
  if (phase._tag !== "Loaded") return [state]
  if (id === undefined) return [{ ...state, wanted: false }]
  if (phase.turn !== null) return [state]
  return [
    { ...state, phase: { ...phase, _tag: "Preparing", id } },
    { _tag: "Prepare", link: phase.link, id },
  ]
}

const then = ([state, ...actions]: Step, next: (state: State) => Step): Step => {
  const [last, ...more] = next(state)
  return [last, ...actions, ...more]
}

const loaded = ({ link, turn }: { readonly link: Link; readonly turn: Turn | null }): Phase => ({
  _tag: "Loaded",
  link,
  turn,
})

const withTurn = (state: State, turn: Turn | null): State =>
  "turn" in state.phase ? { ...state, phase: { ...state.phase, turn } } : state

const handOver = ({ queue: [, ...queue] }: State, link: Link, id: string): Step => [
  { phase: loaded({ link, turn: { _tag: "HandingOver", id } }), queue, wanted: queue.length > 0 },
  { _tag: "HandOver", link, id },
]

/** Takes those messages off the queue. */
const drop = (state: State, ids: ReadonlyArray<string>, outcome: TurnState, error: Reason): Step => {
  const queue = state.queue.filter((id) => !ids.includes(id))
  const dropped = state.queue.filter((id) => ids.includes(id))
  return [
    { ...state, queue, wanted: state.wanted && queue.length > 0 },
    ...dropped.map((id) => record(id, outcome, error)),
  ]
}

/** Queued messages stay, and those who wait for them are told why. */
const halt = (state: State, error: Reason): Step => [
  { ...state, wanted: false },
  ...(state.wanted ? state.queue.map((id) => record(id, "queued", error)) : []),
]

const close = (state: State, plan: Plan, refusal?: Refusal): Step => {
  const [link, turn] = [linkOf(state.phase), turnOf(state.phase)]
  return [
    { ...state, phase: { _tag: "Closing", link, turn, plan, refusal } },
    { _tag: "GatherReceipt", link, plan },
  ]
}

const crash = (thread: string, state: State, detail: string): Step =>
  then(close(state, { reason: "crash" }), (_) => halt(_, { _tag: "StillQueued", thread, detail }))

/** Nobody can say any longer whether the connection's turn ran, so it is never sent again. */
const endConnection = (thread: string, state: State, phase: Phase): Step => {
  const turn = turnOf(state.phase)
  const lost = turn === null ? [] : [record(turn.id, "unknown", { _tag: "TurnFailed", thread, detail: LOST })]
  const refusal = state.phase._tag === "Closing" ? state.phase.refusal : undefined
  return then([{ ...state, phase }, ...lost], (_) => (refusal ? drop(_, refusal.turns, "failed", refusal.error) : [_]))
}

const LOST = "the agent or its host went away, so it is not known whether the message ran. It is not sent again."

const unwritable = (thread: string): Reason => ({ _tag: "StillQueued", thread, detail: "the store cannot be written" })

const record = (id: string, state: TurnState, error?: Reason): Action =>
  error === undefined ? { _tag: "Record", id, state } : { _tag: "Record", id, state, error }

const ended = (thread: string, id: string, outcome: Outcome): Action => {
  if (outcome.state === "completed") return { _tag: "Record", id, ...outcome }
  if (outcome.state === "cancelled") return record(id, "cancelled", { _tag: "Cancelled", thread })
  return record(id, "failed", { _tag: "TurnFailed", thread, detail: outcome.detail })
}
