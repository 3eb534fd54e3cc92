/** All that can be asked of a thread's actor, besides the inputs of its machine. `internal/Commands.ts` carries it out. */
import type { Report } from "../adapter/Adapter.ts"
import type { Finding } from "../model/Blocker.ts"
import type { Answer, Message, TurnState } from "../model/Event.ts"
import type { Lineage } from "../model/Lineage.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { Env, Identity, Settings, Thread } from "../model/Thread.ts"
import type { Reason } from "../model/TorporError.ts"
import type { Plan } from "./Closing.ts"
import type { Link } from "./Link.ts"
import type { Input } from "./Machine.ts"
import type { Phase } from "./State.ts"

/** A stored message. Its events follow `after`, and `seq` is the thread's latest. */
export interface Stored {
  readonly state: TurnState
  readonly after: number
  readonly seq: number
}

/** For each command, its fields and its reply. */
interface Table {
  Step: [{ input: Input }, void]
  /** Replies once the phase passes the test. */
  Wait: [{ until: (phase: Phase) => boolean }, void]
  /** Writes all that is waiting, and fails if the store does not take it. */
  Save: [object, void]
  Note: [{ text: string }, void]

  // From clients
  /** The turn that this message's id already has, unless it may be sent again. */
  FindRepeat: [{ message: Message }, Stored | undefined]
  Send: [{ message: Message; env: Env | undefined; identity: Identity; mayRepeat: boolean }, Stored]
  /** Loads the thread, and runs what is queued. `cause` names a request that is no message, for the history. */
  Wake: [{ env: Env | undefined; cause?: string }, void]
  Cancel: [{ messageId: string | undefined }, ReadonlyArray<string>]
  Answer: [{ requestId: string | undefined; answer: Answer }, string]
  /** Records settings for the next wake or, if the thread is loaded, begins a switch and gives what the agent must change. */
  Set: [{ settings: Settings; onlyIfFirstInLine: boolean }, { link: Link; changes: Settings } | undefined]
  /** Changes the record. With `needsNoAgent`, it fails unless the thread's agent is known to be gone. */
  Amend: [{ change: Partial<Thread>; note?: string; needsNoAgent?: boolean }, void]
  /** Closes with no probe or, for a quarantined thread and with `force`, gathers the evidence again. */
  Close: [{ plan: Plan }, void]
  Recover: [{ plan: Plan }, void]
  Remove: [object, void]

  // From the work that an action forked
  /** Stores the next generation and its marker, and from then on takes that generation's signals. */
  BeginGeneration: [{ identity: Identity; lineage: Lineage }, number]
  /** Records the agent's report, only if it shows the same conversation. */
  Verify: [{ report: Report }, void]
  Refuse: [{ error: Reason }, void]
  /** Records what the agent reports after those changes. It fails if the permission mode did not take. */
  Configured: [{ changes: Settings; accepted: Settings }, void]
  /** The message never reached the agent, so the record gets back what it had. */
  TakeBack: [{ id: string; error: Reason; before: Pick<Thread, "prompted" | "reliance"> }, void]
  CalledOff: [{ objections: ReadonlyArray<Finding> }, void]
  Conclude: [{ receipt: Receipt; leftovers: ReadonlyArray<Lineage> }, void]
  /** Forked work has died of a defect. */
  Fail: [{ defect: unknown }, void]
}

export type Tag = keyof Table

export type Command<T extends Tag = Tag> = { [K in T]: { readonly _tag: K } & Readonly<Table[K][0]> }[T]

export type Reply<T extends Tag> = Table[T][1]
