/** What differs from one ACP agent to the next. Every part is optional: an agent that the user defines has none. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Adapter, AdapterError, Connection, Launch, Session } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Census } from "@torpor/core/process/Census"
import type { Content, Update } from "@torpor/core/model/Event"
import type { Env } from "@torpor/core/model/Thread"
import type { Ask, Grant, Option } from "./Always.ts"
import type { Checkpoint } from "./Checkpoint.ts"
import type { History } from "./History.ts"
import type { Settings } from "./Settings.ts"
import type { Tools } from "./Timers.ts"
import type { Turns } from "./Turns.ts"
import type { Fields, Greeting } from "./Wire.ts"
import type { Work } from "./Work.ts"
import type { Start } from "../../agents/DirectLaunch.ts"
import type { HistoryFiles } from "../../agents/HistoryFiles.ts"
import type { Startup } from "../../agents/Startup.ts"

export type { Start }

export interface Profile {
  /** What the agent calls itself in its answer to `initialize`. */
  readonly knownAs?: string
  /** The version to ask for where Torpor is the client. By default 2, which an agent may answer with 1. */
  readonly version?: 1 | 2
  /** Whether its watcher can tell that it is idle, where the protocol cannot. */
  readonly signals?: boolean
  /** Whether each session has processes of its own, so that one can be unloaded while others stay. */
  readonly separate?: boolean
  readonly processes?: Connection["processes"]
  readonly identify?: Adapter["identify"]
  /** The same agent, started without its launcher. */
  readonly directLaunch?: (start: Start) => Start
  /** An agent without this gets no spare. */
  readonly startup?: Startup
  /** Whether the agent saves this login itself. It is then not sent again, which would undo a later one. */
  readonly savesLogin?: (params: Fields) => boolean
  /** Adds what Torpor needs to the parameters that open a session. */
  readonly setup?: (params: Fields, launch: Launch) => Fields
  /** Whether a notification comes only because Torpor asked for it. `asked` is the client's own `_meta`. */
  readonly isPrivate?: (method: string, params: Fields, asked: Fields) => boolean
  /** Whether it saves the text blocks of a message as one, joined by a space. */
  readonly joinsText?: boolean
  /** Puts an update of the agent's own making into ACP's terms. */
  readonly translate?: (update: Update) => Update
  /** What the agent sends after a replay, to a client whose capabilities ask for it. */
  readonly replayEnd?: { readonly update: Update; readonly isWanted: (client: Fields) => boolean }
  /** The line that its replay has where the model was changed, and that it does not send at the time. */
  readonly modelChange?: (model: string) => string
  /** What an option of the kind `allow_always` does. Without this, the agent is taken to keep it until it exits. */
  readonly grant?: (ask: Ask, option: Option) => Grant
  readonly historyFiles?: HistoryFiles
  /** Whatever else must hold before a resume, once the check of its files has passed. A crash receipt has no `env`. */
  readonly check?: (session: Session, checkpoint: Checkpoint, env?: Env) => Effect.Effect<void, AdapterError>
  /** For `recover --accept`: gives up what `check` would refuse. A shorter history is accepted after this. */
  readonly accept?: (
    session: Session,
    checkpoint: Checkpoint,
    env: Env,
  ) => Effect.Effect<Accepted | undefined, AdapterError>
  readonly timers?: Tools
  readonly watch?: (context: Context) => Effect.Effect<Watcher, never, Scope.Scope>
  /**
   * For an agent that stays once its stdin is closed: whether it has nothing left to do by then, so that SIGTERM, which
   * it takes as a request to exit, costs nothing.
   */
  readonly onlyLingers?: (census: Census, waitedMs: number) => boolean
}

/** The checkpoint under which a session resumes, and a sentence on what the user has given up for that. */
export interface Accepted {
  readonly checkpoint: Checkpoint
  readonly note: string
}

/** The parts of one session, for its watcher. */
export interface Context {
  readonly launch: Launch
  readonly greeting: () => Greeting
  /** The session's id in the agent's messages. */
  readonly sessionId: () => string | undefined
  /** Asks the agent, about this session. */
  readonly request: (method: string, params?: Fields) => Effect.Effect<Fields, AdapterError>
  /** Whether the session is open, and nobody is opening or changing it. */
  readonly isSettled: () => boolean
  readonly turns: Turns
  readonly work: Work
  readonly settings: Settings
  readonly history: History
}

/** Follows one session by the agent's own means. */
export interface Watcher {
  /** Sees the agent's requests and notifications other than updates: those of this session, and those of none. */
  readonly receive?: (method: string, params: Fields) => void
  /** Sees the updates that are not from a replay. */
  readonly update?: (update: Update) => void
  /** Runs once the session is open, and again after each load. It may wait for MCP servers. A failure refuses the session. */
  readonly opened?: Effect.Effect<void, AdapterError>
  /** Sees each message as it is sent. */
  readonly prompted?: (content: ReadonlyArray<Content>) => void
  /** For an agent whose own commands change settings without an update: reads them back. */
  readonly afterCommand?: Effect.Effect<void, AdapterError>
  /** Runs after each turn, before the history is marked. `answer` is the answer to its prompt, in version 1. */
  readonly afterTurn?: (prompt: string, answer: Fields) => Effect.Effect<void, AdapterError>
  readonly probe: Effect.Effect<ReadonlyArray<Finding>, AdapterError>
  readonly release?: Connection["release"]
  /** Fails if the agent has said that it could not save something. That blocks an unload, as `unsaved`. */
  readonly saved?: Effect.Effect<void, AdapterError>
}
