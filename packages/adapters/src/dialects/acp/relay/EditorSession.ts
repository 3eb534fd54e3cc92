/** What is kept of each session that the editor has open, loaded or not. None of it is stored. */
import type * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Struct from "effect/Struct"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Update } from "@torpor/core/model/Event"
import type { ThreadId } from "@torpor/core/model/Thread"
import type { Downstream } from "@torpor/core/relay/Downstream"
import type { Message } from "@torpor/core/relay/Message"
import type { AgentRun } from "@torpor/core/relay/Relay"
import type { Session as RelaySession } from "@torpor/core/relay/Session"
import type { Controls } from "../Controls.ts"
import type { Session } from "../Session.ts"
import { type Fields, fields } from "../Wire.ts"

/** The connection of a session that is loaded. */
export interface LoadedSession {
  readonly run: AgentRun
  readonly session: Session
  readonly emit: Launch["emit"]
  /** The terminals that the editor runs for this session. */
  readonly terminals: Set<unknown>
}

export interface EditorSession extends RelaySession {
  /** Unknown until the agent has answered the request that makes the session. */
  editorId: string | undefined
  /** The editor's parameters for the session, with its MCP servers. */
  setup: Fields
  /** The settings that the editor shows while the thread is unloaded. */
  controls: Controls
  /** The last update of its slash commands that the editor was sent. */
  commands?: Update | undefined
  /** The editor's request that is to open the thread's first connection. */
  openingRequest?: { readonly request: Message; readonly onAnswered: () => void }
  loaded?: LoadedSession
  /** Set once the editor has closed the session. It runs when the connection is over. */
  whenUnloaded?: Effect.Effect<void>
}

export type EditorSessions = Map<ThreadId, EditorSession>

export const find = (
  editorSessions: EditorSessions,
  test: (editorSession: EditorSession) => boolean,
): EditorSession | undefined => {
  for (const editorSession of editorSessions.values()) if (test(editorSession)) return editorSession
  return undefined
}

/** Those parameters of a request that hold for every later opening of the session. */
export const setupOf = ({ params }: Message): Fields =>
  Struct.omit(params, ["sessionId", "cursorId", "replayFrom", "configOptions"])

export const sendUpdate = (editor: Downstream, sessionId: string, update: Update): void =>
  editor.notify("session/update", { sessionId, update })

/** Tells the editor of settings that differ from those that it shows. */
export const announce = (editor: Downstream, { editorId }: EditorSession, shown: Controls, now: Controls): void => {
  if (editorId === undefined || Object.keys(shown).length === 0) return
  const { configOptions } = now
  const { currentModeId } = fields(now.modes)
  if (currentModeId !== undefined && currentModeId !== fields(shown.modes).currentModeId) {
    sendUpdate(editor, editorId, { sessionUpdate: "current_mode_update", currentModeId })
  }
  if (configOptions !== undefined && !Equal.equals(configOptions, shown.configOptions)) {
    sendUpdate(editor, editorId, { sessionUpdate: "config_option_update", configOptions })
  }
}
