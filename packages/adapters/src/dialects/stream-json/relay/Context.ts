/** What the parts of the drop-in share. */
import type { Downstream } from "@torpor/core/relay/Downstream"
import type { Handshake } from "@torpor/core/relay/Handshake"
import type { Message } from "@torpor/core/relay/Message"
import type { Session } from "@torpor/core/relay/Session"
import type { Carried } from "./Memory.ts"
import type { Start } from "./Start.ts"

export interface Context {
  readonly start: Start
  readonly client: Pick<Downstream, "write" | "isBehind" | "onPressure">
  readonly session: Session
  /** The client's `initialize`, and its setters. */
  readonly handshake: Handshake
  readonly carried: Carried
  /** The client's `initialize`, until the first process has answered it. */
  greeting?: Message | undefined
  /** The last message that went through the host, as the client wrote it. */
  lastPrompt?: Message
}
