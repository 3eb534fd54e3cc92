/** What the handlers of the editor's messages share, once the agent is known. */
import type * as Scope from "effect/Scope"
import type { Host } from "@torpor/core/host/Host"
import type { Store } from "@torpor/core/store/Store"
import type { Env } from "@torpor/core/model/Thread"
import type { Editor } from "@torpor/core/relay/Client"
import type { Agent } from "./Recognition.ts"
import type { Seats } from "./EditorSession.ts"
import type { Supervisor } from "@torpor/core/relay/Handshake"

export interface Context {
  readonly agent: Agent
  /** The agent's environment. */
  readonly env: Env
  readonly host: Host["Service"]
  readonly store: Store["Service"]
  readonly editor: Editor
  readonly supervisor: Supervisor
  readonly seats: Seats
  /** Closes when the editor has gone, before the host does. */
  readonly scope: Scope.Scope
}
