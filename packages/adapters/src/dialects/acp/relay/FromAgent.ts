/** What becomes of each message of the agent's: the session that it is about reads it, and then the editor gets it. */
import * as Message from "@torpor/core/relay/Message"
import type { AgentRun } from "@torpor/core/relay/Relay"
import * as Notice from "../Notice.ts"
import * as Profiles from "../Profiles.ts"
import { type Fields, fields, isUpdate } from "../Wire.ts"
import * as Commands from "./Commands.ts"
import type { Context } from "./Context.ts"
import { type EditorSession, find } from "./EditorSession.ts"

export interface Options extends Pick<Context, "editor" | "asks" | "editorSessions"> {
  /** The parameters of the editor's own `initialize`. */
  readonly initializeParams: Fields
  readonly isManaged: boolean
}

/** The message without the host's notice to the model, or nothing if that was all of it. */
const withoutNotice = (message: Message.Message): Message.Message | undefined => {
  const { params } = message
  if (!isUpdate(params.update)) return message
  const update = Notice.removedFrom(params.update)
  return update === params.update ? message : update && Message.withParams(message, { ...params, update })
}

export const handle = (
  { editor, asks, editorSessions, initializeParams, isManaged }: Options,
  run: AgentRun,
  written: Message.Message,
): void => {
  const message = withoutNotice(written)
  if (message === undefined) return
  const { method, params, sessionId } = message
  const sessionOf = ({ loaded }: EditorSession) => (loaded?.run === run ? loaded.session : undefined)

  if (sessionId === undefined)
    for (const editorSession of editorSessions.values()) sessionOf(editorSession)?.receive(message)
  const editorSession =
    sessionId === undefined ? undefined : find(editorSessions, (_) => sessionOf(_)?.hasId(sessionId) === true)
  const parent = () => find(editorSessions, (_) => sessionOf(_)?.hasSubagent(sessionId) === true)
  const reader = editorSession ?? (method === "session/update" ? parent() : undefined)
  if (reader?.loaded?.session.receive(message) === false) return

  // With no threads, Torpor has asked nothing of a session, so all that names one is the editor's.
  if (method !== "session/update" && (isManaged || sessionId === undefined)) {
    const asked = fields((sessionId === undefined ? initializeParams : editorSession?.setup)?._meta)
    if (Profiles.isPrivate(method, params, asked)) return
  }
  const { update } = params
  if (editorSession && isUpdate(update) && update.sessionUpdate === Commands.UPDATE) editorSession.commands = update
  const line = asks.pass(run, editorSession?.loaded, Message.about(message, editorSession?.editorId))
  if (line !== undefined) editor.write(line)
}
