/** What the proxy keeps of each session that the editor has open, loaded or not. None of it is stored. */
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import * as Equal from "effect/Equal"
import * as Struct from "effect/Struct"
import type { Controls } from "../Controls.ts"
import type { Session } from "../Session.ts"
import { type Fields, fields } from "../Wire.ts"
import type { AdapterError, Launch } from "@torpor/core/adapter/Adapter"
import type { ThreadId } from "@torpor/core/model/Thread"
import type { Editor } from "@torpor/core/relay/Client"
import type { Message } from "@torpor/core/relay/Message"
import type { Run } from "@torpor/core/relay/Handshake"

/** A seat's connection. */
export interface Live {
  readonly run: Run
  readonly session: Session
  readonly emit: Launch["emit"]
  /** The terminals that the editor runs for this session. */
  readonly terminals: Set<unknown>
}

export interface Seat {
  readonly thread: ThreadId
  /** Keeps the thread this host's own. */
  readonly scope: Scope.Closeable
  /** Unknown until the agent has answered the request that makes the session. */
  editorId: string | undefined
  /** The id under which the agent last saved the session. */
  nativeId: string | undefined
  /** The editor's parameters for the session, with its MCP servers. */
  setup: Fields
  /** The settings that the editor shows while the thread is unloaded. */
  controls: Controls
  /** The editor's request that is to open the thread's first connection. */
  first?: { readonly request: Message; readonly onAnswered: () => void }
  /** The editor's prompt that the host has stored and is to submit. */
  prompt?: { readonly messageId: string; readonly request: Message; readonly onSent: () => void }
  /** Notifications that came while the thread was unloaded. They wake nothing, and are delivered at the next wake. */
  readonly held: Array<Message>
  /** The run that the next connection is to be in. */
  entry?: Exit.Exit<Run, AdapterError>
  live?: Live
  /** Set once the editor has closed the session. It runs when the connection is over. */
  whenUnloaded?: Effect.Effect<void>
}

export type Seats = Map<ThreadId, Seat>

export const find = (seats: Seats, test: (seat: Seat) => boolean): Seat | undefined => {
  for (const seat of seats.values()) if (test(seat)) return seat
  return undefined
}

/** Those parameters of a request that hold for every later opening of the session. */
export const setupOf = ({ params }: Message): Fields =>
  Struct.omit(params, ["sessionId", "cursorId", "replayFrom", "configOptions"])

/** Tells the editor of settings that differ from those that it shows. */
export const announce = (editor: Editor, { editorId }: Seat, shown: Controls, now: Controls): void => {
  if (editorId === undefined || Object.keys(shown).length === 0) return
  const { configOptions } = now
  const { currentModeId } = fields(now.modes)
  if (currentModeId !== undefined && currentModeId !== fields(shown.modes).currentModeId) {
    editor.update(editorId, { sessionUpdate: "current_mode_update", currentModeId })
  }
  if (configOptions !== undefined && !Equal.equals(configOptions, shown.configOptions)) {
    editor.update(editorId, { sessionUpdate: "config_option_update", configOptions })
  }
}
