import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Finding } from "../model/Blocker.ts"
import { AdapterError, type Evidence } from "../model/AdapterError.ts"
import type { Program, SharedProgram } from "../process/Owner.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import type { Answer, Content, Request, Update } from "../model/Event.ts"
import type { Env, Identity, Rule, Settings, ThreadId } from "../model/Thread.ts"
import { type Attempt, invalid, type TorporError } from "../model/TorporError.ts"

export { AdapterError, type Evidence }

/** The conversation that a connection is to hold. */
export interface Session {
  readonly threadId: ThreadId
  readonly cwd: string
  /** The native session to resume, or `null` to start one. */
  readonly resume: string | null
  readonly settings: Settings
  /** The permission mode that the thread had before its present one. */
  readonly previousMode?: string | undefined
  /** What the adapter last reported as its checkpoint, or `null`. */
  readonly checkpoint: unknown
  /** What the user has allowed with "always" and has not revoked. The agent must get these rules and no others. */
  readonly rules: ReadonlyArray<Rule>
}

/** What the agent says that it holds. The host compares this with the record before any message is sent. */
export interface Report {
  readonly nativeSessionId: string
  /** Leave out what the agent cannot report. */
  readonly cwd?: string
  readonly accepted: Settings
  readonly checkpoint?: unknown
  /**
   * Set when this is a new session in place of the one to resume. That is allowed only for one in which the agent never
   * answered and of which it has no trace, as after a crash in the first turn. The history gets a note.
   */
  readonly anew?: boolean
}

export type Outcome =
  | { readonly state: "completed"; readonly stopReason?: string }
  | { readonly state: "cancelled" }
  | { readonly state: "failed"; readonly detail: string }

/** What a connection tells its thread. Signals are handled in the order in which they are emitted. */
export type Signal =
  | { readonly _tag: "Update"; readonly update: Update }
  /** The agent began a turn by itself. If a message is submitted before the host hears of it, it becomes part of that turn. */
  | { readonly _tag: "TurnStarted" }
  /** The turn of that message ended or, with `null`, the one that the agent began. */
  | { readonly _tag: "TurnEnded"; readonly messageId: string | null; readonly outcome: Outcome }
  /** `isEarlier` marks a request from the background work of an earlier turn, which this turn's `approve` does not cover. */
  | { readonly _tag: "Requested"; readonly request: Request; readonly isEarlier?: boolean | undefined }
  | { readonly _tag: "Withdrawn"; readonly requestId: string }
  /** The agent's own client, such as an editor, has answered the request. */
  | { readonly _tag: "Answered"; readonly requestId: string; readonly answer: Answer }
  /** Background work began or ended. It counts as activity, so a probe or a keepalive must not cause it. */
  | { readonly _tag: "WorkChanged" }
  /** The record must follow the agent. `prompted: false` goes with a new native session that has no history yet. */
  | ({ readonly _tag: "Changed"; readonly prompted?: boolean } & Partial<Omit<Report, "cwd" | "anew">>)
  /** The user answered "always". The thread keeps these rules, and each later `Session` has them. */
  | { readonly _tag: "Allowed"; readonly rules: ReadonlyArray<Rule> }
  /**
   * The agent is calling on this MCP server. What its helpers start from this turn on is a job, and after the next wake
   * the model is told that the server was restarted. With `null`, it may have called on one that it does not name.
   */
  | { readonly _tag: "UsedServer"; readonly name: string | null }
  /**
   * The model has read or written this file, by absolute path. Only for an agent that tells its model of later changes to
   * such a file, and forgets to after a resume: the host then tells the model in its place.
   */
  | { readonly _tag: "SawFile"; readonly path: string }
  /**
   * The model may rely on something else that ends with this connection, such as the shell's folder. `ifLost` is the
   * sentence that it gets after the next wake. It replaces the last one for the same `subject`, and `null` withdraws that.
   */
  | { readonly _tag: "Relies"; readonly subject: string; readonly ifLost: string | null }
  | { readonly _tag: "Note"; readonly text: string }
  /** The agent exited or its output ended. The host ignores this during a close. */
  | { readonly _tag: "Exited"; readonly detail: string }

export interface Launch {
  readonly session: Session
  /** The environment of the client that sent the message. */
  readonly env: Env
  readonly tree: ProcessTree
  readonly emit: (signal: Signal) => void
}

export interface Connection {
  /** What the host may assume of the agent's processes. With neither, more of them count as jobs, which is safe. */
  readonly processes?: {
    /** Its shell commands leave its process group. A server that it starts in that group later on is then a helper too. */
    readonly commandsLeaveGroup?: boolean
    /**
     * It emits `UsedServer` for every use of an MCP server, and every process that runs the user's commands has been given
     * to `tree.ownAgent`. What a server starts during a turn that does not use any is then a helper too.
     */
    readonly reportsServerUse?: boolean
  }
  /**
   * Starts or resumes the session with every setting, and reads back what the agent accepted. It waits for the agent's
   * MCP servers: their tools must be there for the first message, and the workers that they have by then are helpers.
   */
  readonly open: (session: Session) => Effect.Effect<Report, AdapterError>
  /**
   * Hands one message to the agent; `TurnEnded` follows. The host submits one message at a time, and each at most once.
   * Fail only when the agent has certainly not seen the message, since it may then be sent again. After a wake, the
   * first block may be the host's own notice to the model.
   */
  readonly submit: (message: {
    readonly id: string
    readonly content: ReadonlyArray<Content>
  }) => Effect.Effect<void, AdapterError>
  /** Asks the agent to stop the running turn; `TurnEnded` follows. */
  readonly cancel: Effect.Effect<void, AdapterError>
  /** It must not wait. If the agent offers no such answer, fail with the kind `invalid`: the request then goes on waiting. */
  readonly answer: (requestId: string, answer: Answer) => Effect.Effect<void, AdapterError>
  /** Changes these settings, and returns all that the agent now reports. */
  readonly configure: (settings: Settings) => Effect.Effect<Settings, AdapterError>
  /**
   * Read-only, and asked before each message, so it must be quick: whether another program has added to the session's
   * history, which this agent does not know of. If so, the host unloads it and resumes.
   */
  readonly isBehind?: Effect.Effect<boolean>
  /**
   * Read-only: what the agent is doing besides the host's own turn and requests. No finding means idle.
   * A probe that is absent, fails or takes too long means `unknown`.
   */
  readonly probe?: Effect.Effect<ReadonlyArray<Finding>, AdapterError>
  /**
   * For an agent with a conditional close: asks it to let go. With a finding, the connection stays as it was. If it let
   * go and the close is called off, by a message or by another thread of its group, `open` is called again.
   */
  readonly release?: Effect.Effect<ReadonlyArray<Finding>, AdapterError>
  /** Run once each, in this order, also after a failed `open`. The host proves the exit before `persistence`. */
  readonly close: {
    /** Asks the agent to leave gracefully, and closes the way in. In a shared process, it closes only the session. */
    readonly transport: Evidence
    /** Waits until all of the agent's output has been read and emitted. */
    readonly output: Evidence
    /** Confirms that the agent saved the conversation. Skipped after a crash, `--force` or a failed `open`. */
    readonly persistence: Evidence
  }
}

/** An agent's process that was started with no session. */
export interface Spare extends Program {
  /** Whether it is alive, and would give that session exactly what a cold start gives. Folder and environment match. */
  readonly fits: (session: Session) => Effect.Effect<boolean>
  /** Takes the place of `launch`. */
  readonly bind: Adapter["launch"]
}

/** One process that holds all of an adapter's sessions. */
export interface Shared {
  readonly program: SharedProgram<Spare>
  /**
   * Whether its sessions live in that very process, so that their threads are unloaded together or not at all. If not, it is
   * a wrapper that starts processes for each session.
   */
  readonly isGroup: boolean
  /** Whether it may be started ahead of a wake. Not if a change to what it reads at its start could go unseen. */
  readonly mayBeSpare: Effect.Effect<boolean>
}

/** Drives one kind of agent. */
export interface Adapter {
  readonly name: string
  /** Whether it is on the default allowlist: its real agent passes the conformance suite with a real idle signal. */
  readonly proven: boolean
  /** The identity of the request environment. A rotated key or an agent upgrade must not change it. */
  readonly identify: (env: Env, cwd: string) => Effect.Effect<Identity>
  /**
   * Checks, with no agent running, that the session's history is whole (`history`) and that no other process holds it
   * (`held`). The host calls it before each resume, and for a crash receipt, where there is no `env`:
   * keep what it needs in the checkpoint. An adapter without it verifies the history in `open`.
   */
  readonly checkHistory?: (session: Session, env?: Env) => Effect.Effect<void, AdapterError>
  /**
   * For `recover --accept`, with no agent running. If the session would be refused for something that the user can give
   * up, such as the end of its history, gives the checkpoint under which it resumes and a sentence on what is given up.
   */
  readonly accept?: (
    session: Session,
    env: Env,
  ) => Effect.Effect<{ readonly checkpoint: unknown; readonly note: string } | undefined, AdapterError>
  /** With it, each connection is bound to the one shared process, and `launch` and `spare` are not used. */
  readonly shared?: Shared | undefined
  /**
   * Starts the agent, without waiting for it. Fail only if no process was started. The Scope closes after the receipt
   * is gathered, and must signal nothing.
   */
  readonly launch: (launch: Launch) => Effect.Effect<Connection, AdapterError, Scope.Scope>
  /** Starts a spare for sessions like this one, without waiting for it, or none where that would differ from a cold start. */
  readonly spare?: (like: Omit<Launch, "emit">) => Effect.Effect<Spare | undefined, AdapterError, Scope.Scope>
}

/** Agents of one family keep their sessions in the same files, as Claude Code and its ACP wrapper do. */
export interface Family {
  readonly name: string
  /** This agent's words for settings that were made under another of the family. The permission mode is never a wider one. */
  readonly translate: (settings: Settings) => Settings
}

/** The adapters that a host may use, by agent name. */
export class Adapters extends Context.Service<
  Adapters,
  { readonly get: (agent: string) => Attempt<Adapter>; readonly familyOf?: (agent: string) => Family | undefined }
>()("torpor/Adapters") {}

export const unknownAgent = (agent: string, known: ReadonlyArray<string>): TorporError =>
  invalid(`There is no agent "${agent}". Known agents: ${known.join(", ")}.`)

export const layer = (...adapters: ReadonlyArray<Adapter>): Layer.Layer<Adapters> =>
  Layer.succeed(Adapters, {
    get: (agent) => {
      const adapter = adapters.find(({ name }) => name === agent)
      const names = adapters.map(({ name }) => name)
      return adapter === undefined ? Effect.fail(unknownAgent(agent, names)) : Effect.succeed(adapter)
    },
  })
