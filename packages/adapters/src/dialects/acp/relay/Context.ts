/** What the handlers of the editor's messages share, once the agent is known. */
import type { Spare } from "@torpor/core/adapter/Adapter"
import type { Host } from "@torpor/core/host/Host"
import type { Env } from "@torpor/core/model/Thread"
import type { Downstream } from "@torpor/core/relay/Downstream"
import type { Relay } from "@torpor/core/relay/Relay"
import type { Store } from "@torpor/core/store/Store"
import type { Asks } from "./Asks.ts"
import type { EditorSessions } from "./EditorSession.ts"
import type { Agent } from "./Recognition.ts"

export interface Context {
  readonly agent: Agent
  /** The agent's environment. */
  readonly env: Env
  readonly host: Host["Service"]
  readonly store: Store["Service"]
  readonly editor: Downstream
  readonly relay: Relay<Spare>
  readonly asks: Asks
  /** The sessions that the editor has open, by thread. */
  readonly editorSessions: EditorSessions
  /** Sessions that the editor works in although Torpor saw nothing open them, each with the way to let its process go. */
  readonly sessionsWithoutThread: Map<string, () => void>
}
