/** Every state that a thread can be in. `Machine.ts` has the steps between them. */
import type { Receipt } from "../model/Receipt.ts"
import type * as Thread from "../model/Thread.ts"
import type { Reason } from "../model/TorporError.ts"
import type { Plan } from "./Closing.ts"
import type { Link } from "./Link.ts"

/** The turn that the agent is working on. Its `id` is that of the message. */
export type Turn =
  /** The store says that the message was sent, and the agent has yet to take it. */
  | { readonly _tag: "HandingOver"; readonly id: string; readonly isCancelled?: true }
  | { readonly _tag: "Running"; readonly id: string }
  /** The agent began it by itself, with no message. */
  | { readonly _tag: "AgentsOwn"; readonly id: string }

/** A refused resume, and the turns that fail with it once its connection is closed again. */
export interface Refusal {
  readonly error: Reason
  readonly turns: ReadonlyArray<string>
}

interface Connected {
  readonly link: Link
  readonly turn: Turn | null
}

/** A dead host's connection has no link. */
interface Remains {
  readonly link: Link | undefined
  readonly turn: Turn | null
}

export type Phase =
  | { readonly _tag: "Unloaded" }
  /** The checks that need no agent, and then the agent's start. */
  | { readonly _tag: "Launching" }
  /** The agent opens the session, and its report is verified. `exited` says how it went away, if it has. */
  | ({ readonly _tag: "Opening"; readonly exited?: string } & Connected)
  | ({ readonly _tag: "Loaded" } & Connected)
  /** The connection is checked for staleness, and given the settings of the queued message `id`. */
  | ({ readonly _tag: "Preparing"; readonly id: string } & Connected)
  | ({ readonly _tag: "Switching" } & Connected)
  /** An unload that can still be called off. `preparing` is the message for which a stale agent is being unloaded. */
  | ({
      readonly _tag: "Consenting"
      readonly plan: Plan
      readonly preparing: string | undefined
      readonly exited?: string
    } & Connected)
  /** The receipt is being gathered. */
  | ({ readonly _tag: "Closing"; readonly plan: Plan; readonly refusal: Refusal | undefined } & Remains)
  /** A receipt fell short. The connection stays referenced, and nothing loads until a later one is complete. */
  | ({ readonly _tag: "Quarantined" } & Remains)

export interface State {
  readonly phase: Phase
  /** Stored messages that the agent has not seen, in order. */
  readonly queue: ReadonlyArray<string>
  /** Whether somebody has asked for the agent since the last crash. Nothing loads or is handed over without it. */
  readonly wanted: boolean
}

export const linkOf = (phase: Phase): Link | undefined => ("link" in phase ? phase.link : undefined)

export const turnOf = (phase: Phase): Turn | null => ("turn" in phase ? phase.turn : null)

/** The state that users see. */
export const shown = (phase: Phase): Thread.State => {
  switch (phase._tag) {
    case "Unloaded":
      return "unloaded"
    case "Launching":
    case "Opening":
      return "loading"
    case "Loaded":
    case "Preparing":
      return phase.turn === null ? "idle" : "busy"
    case "Switching":
      return "busy"
    case "Consenting":
    case "Closing":
      return "unloading"
    case "Quarantined":
      return "quarantined"
  }
}

/** Whether no forked work is about to change the phase. */
export const isSettled = ({ _tag }: Phase): boolean =>
  _tag === "Unloaded" || _tag === "Loaded" || _tag === "Quarantined"

export const isUnloading = (phase: Phase): boolean => shown(phase) === "unloading"

/** Whether its agent is open for messages, and may be probed. */
export const isLoaded = ({ _tag }: Phase): boolean => _tag === "Loaded" || _tag === "Preparing"

/** Whether its agent is known to be gone, even if the last receipt fell short in another part. */
export const hasNoAgent = ({ _tag }: Phase, lastReceipt: Receipt | undefined): boolean =>
  _tag === "Unloaded" || (_tag === "Quarantined" && lastReceipt?.processes === true)
