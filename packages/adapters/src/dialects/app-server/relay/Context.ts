/** What the parts of the drop-in share. None of it is stored: a client's parameters may hold credentials. */
import type * as Effect from "effect/Effect"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Host } from "@torpor/core/host/Host"
import type { Settings, ThreadId } from "@torpor/core/model/Thread"
import type { Downstream } from "@torpor/core/relay/Downstream"
import type { Message } from "@torpor/core/relay/Message"
import type { AgentRun } from "@torpor/core/relay/Relay"
import type { Session as RelaySession } from "@torpor/core/relay/Session"
import type { Store } from "@torpor/core/store/Store"
import type { Fields } from "@torpor/core/wire/Fields"
import type { Client } from "../../../wire/RpcAgent.ts"
import type { Session } from "../Session.ts"
import type { Asks } from "./Asks.ts"
import type { Families } from "./Families.ts"
import type { McpServers } from "./McpServers.ts"

/** The connection of a thread that is loaded. */
export interface Loaded {
  readonly session: Session
  readonly emit: Launch["emit"]
  /** While Torpor resumes or closes the thread, the client hears nothing of it. */
  isHidden: boolean
  /** Whether the running turn is of a message that a dead host had queued, which is no request of this client's. */
  runsLeftover: boolean
  /** Takes a notification about the thread or one of its subagents. */
  readonly receive: (notification: Message) => void
  /** Makes the MCP servers that have started the thread's own. */
  readonly claimServers: () => void
  /** Has the thread's record follow the settings that the client chose. */
  readonly recordSettings: () => void
}

/** A thread that the client has open, loaded or not. */
export interface OpenThread extends RelaySession {
  /** Codex's id. That of a new thread is unknown until Codex has answered. */
  threadId: string | undefined
  /** The request by which the client opened it. It is `pending` until it has been passed on. */
  opening: Message
  isPending: boolean
  /** What Codex last said to be in force, in the terms of `thread/settings/update`. */
  settings: Fields
  /** The settings in the thread's record, as this host left them. A later difference is a change made from elsewhere. */
  recorded: Settings
  isSubscribed: boolean
  /** What the client has approved for the session, which Codex forgets at a close. */
  readonly approved: Set<string>
  /** What else a close would lose, in words. */
  readonly losses: Set<string>
  loaded?: Loaded | undefined
}

export interface Context {
  readonly host: Host["Service"]
  readonly store: Store["Service"]
  readonly client: Downstream
  /** The app-server, and the way to make Torpor's own requests of it. */
  readonly run: AgentRun
  readonly server: Client
  readonly threads: Map<ThreadId, OpenThread>
  readonly families: Families
  readonly mcpServers: McpServers
  readonly asks: Asks
  /** The notifications that the client has asked not to get. Torpor needs some of them. */
  readonly optedOut: Set<unknown>
  readonly fork: (effect: Effect.Effect<unknown>) => unknown
  /** Set once the drop-in is ending, and the app-server with it. */
  isEnding: boolean
}

export const find = ({ threads }: Pick<Context, "threads">, threadId: unknown): OpenThread | undefined =>
  threadId === undefined ? undefined : [...threads.values()].find((thread) => thread.threadId === threadId)

/** Whether the client believes that the thread is loaded, while Codex may not have it. */
export const isAsleep = (thread: OpenThread | undefined): boolean =>
  thread !== undefined && !thread.isPending && (thread.loaded?.isHidden ?? true)

/** The notifications about a thread that Codex sends to every client, whether or not it is subscribed. */
export const isForAll = (method: string): boolean =>
  /^thread\/(started|closed|archived|unarchived|deleted|(status|name|readState|section|project|attachment)\/\w+)$/.test(
    method,
  )
