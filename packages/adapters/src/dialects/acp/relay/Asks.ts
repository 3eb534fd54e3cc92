/** What the agent's requests to the editor mean for a thread: approvals, questions, files and terminals. */
import type { Finding } from "@torpor/core/model/Blocker"
import type { Answer, Request } from "@torpor/core/model/Event"
import * as AgentRequests from "@torpor/core/relay/AgentRequests"
import * as Message from "@torpor/core/relay/Message"
import type { AgentRun } from "@torpor/core/relay/Relay"
import type { Ask as Permission } from "../Always.ts"
import * as Approvals from "../Approvals.ts"
import { type Fields, fields, text } from "../Wire.ts"
import type { LoadedSession } from "./EditorSession.ts"

export interface Asks {
  /** Notes a request or notification of the agent's, and gives the line that the editor is to get, if it is to get one. */
  readonly pass: (run: AgentRun, loaded: LoadedSession | undefined, message: Message.Message) => string | undefined
  readonly answer: (frame: Fields, line: string) => void
  /** What keeps a connection loaded, besides the requests that its thread knows of. */
  readonly findings: (loaded: LoadedSession) => ReadonlyArray<Finding>
  readonly isEmpty: () => boolean
}

interface Note {
  readonly loaded: LoadedSession | undefined
  /** The request as its thread knows it, if it is one for a person. */
  readonly shown: Request | undefined
  readonly permission: Permission | undefined
}

const forPerson = (id: string, { method, params }: Message.Message, permission?: Permission): Request | undefined => {
  if (permission !== undefined) return Approvals.describe(id, permission)
  if (method !== "elicitation/create") return undefined
  return { id, kind: "question", title: text(params.message) ?? "a question" }
}

/** By the kind of the option that was picked or, for a question, by the action. */
const decisions = new Map<unknown, Answer["decision"]>([
  ["allow_once", "allow"],
  ["allow_always", "always"],
  ["reject_once", "deny"],
  ["reject_always", "deny"],
  ["accept", "allow"],
  ["decline", "deny"],
])

/** What the user decided, unless the editor cancelled the request. The answers to a question are not kept: they may be secret. */
const decisionOf = (permission: Permission | undefined, { outcome, action }: Fields) =>
  decisions.get(permission ? permission.options.find(({ id }) => id === fields(outcome).optionId)?.kind : action)

export const make = (): Asks => {
  const waiting = AgentRequests.make<Note>()

  const cancelled = (run: AgentRun, notice: Message.Message): string => {
    const { requestId } = notice.params
    const id = waiting.of(run).find(({ request }) => request.id === requestId)?.id ?? requestId
    return id === requestId ? notice.line : Message.withParams(notice, { ...notice.params, requestId: id }).line
  }

  return {
    pass: (run, loaded, message) => {
      const { id, method, params } = message
      if (id === undefined) return method === "$/cancel_request" ? cancelled(run, message) : message.line
      if (method === "terminal/release") loaded?.terminals.delete(params.terminalId)
      const permission = method === Approvals.METHOD ? loaded?.session.always.read(params) : undefined
      const covered = permission && loaded?.session.always.covered(permission)
      if (covered !== undefined) {
        run.peer.respond(id, Approvals.response(covered))
        return undefined
      }
      return waiting.add(run, message, (id) => {
        const shown = loaded && forPerson(id, message, permission)
        if (shown !== undefined) loaded?.emit({ _tag: "Requested", request: shown })
        return { loaded, shown, permission }
      })
    },
    answer: (frame, line) => {
      const answered = waiting.answer(frame, line)
      if (answered?.note.loaded === undefined) return
      const { loaded, shown, permission } = answered.note
      const result = fields(frame.result)
      if (permission !== undefined) loaded.session.always.picked(permission, fields(result.outcome).optionId)
      if (shown !== undefined) {
        const [requestId, decision] = [shown.id, decisionOf(permission, result)]
        loaded.emit(decision ? { _tag: "Answered", requestId, answer: { decision } } : { _tag: "Withdrawn", requestId })
      }
      if (answered.request.method === "terminal/create" && frame.result) loaded.terminals.add(result.terminalId)
    },
    isEmpty: waiting.isEmpty,
    findings: (loaded) => [
      ...waiting
        .of(loaded.run)
        .filter(({ note }) => (note.loaded ?? loaded) === loaded && note.shown === undefined)
        .map(({ request }): Finding => ({
          kind: "request",
          detail: `the agent waits for the editor's ${request.method}`,
        })),
      ...Array.from(loaded.terminals, (): Finding => ({ kind: "tool", detail: "a terminal in the editor" })),
    ],
  }
}
