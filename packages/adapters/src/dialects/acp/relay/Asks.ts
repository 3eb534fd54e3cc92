/** What the agent's requests to the editor mean for a thread: approvals, questions, files and terminals. */
import type { Finding } from "@torpor/core/model/Blocker"
import type { Request } from "@torpor/core/model/Event"
import * as AgentRequests from "@torpor/core/relay/AgentRequests"
import * as Message from "@torpor/core/relay/Message"
import type { Run } from "@torpor/core/relay/Relay"
import type { Ask as Permission } from "../Always.ts"
import * as Approvals from "../Approvals.ts"
import { type Fields, fields, text } from "../Wire.ts"
import type { Live } from "./EditorSession.ts"

export interface Asks {
  /** Notes a request or notification of the agent's, and gives the line that the editor is to get, if it is to get one. */
  readonly pass: (run: Run, live: Live | undefined, message: Message.Message) => string | undefined
  readonly answer: (frame: Fields, line: string) => void
  /** What keeps a connection loaded, besides the requests that its thread knows of. */
  readonly findings: (live: Live) => ReadonlyArray<Finding>
}

interface Note {
  readonly live: Live | undefined
  /** The request as its thread knows it, if it is one for a person. */
  readonly shown: Request | undefined
  readonly permission: Permission | undefined
}

const forPerson = (id: string, { method, params }: Message.Message, permission?: Permission): Request | undefined => {
  if (permission !== undefined) return Approvals.describe(id, permission)
  if (method !== "elicitation/create") return undefined
  return { id, kind: "question", title: text(params.message) ?? "a question" }
}

export const make = (): Asks => {
  const waiting = AgentRequests.make<Note>()

  const cancelled = (run: Run, notice: Message.Message): string => {
    const { requestId } = notice.params
    const id = waiting.of(run).find(({ request }) => request.id === requestId)?.id ?? requestId
    return id === requestId ? notice.line : Message.withParams(notice, { ...notice.params, requestId: id }).line
  }

  return {
    pass: (run, live, message) => {
      const { id, method, params } = message
      if (id === undefined) return method === "$/cancel_request" ? cancelled(run, message) : message.line
      if (method === "terminal/release") live?.terminals.delete(params.terminalId)
      const permission = method === Approvals.METHOD ? live?.session.always.read(params) : undefined
      const covered = permission && live?.session.always.covered(permission)
      if (covered !== undefined) {
        run.peer.respond(id, Approvals.response(covered))
        return undefined
      }
      return waiting.add(run, message, (id) => {
        const shown = live && forPerson(id, message, permission)
        if (shown !== undefined) live?.emit({ _tag: "Requested", request: shown })
        return { live, shown, permission }
      })
    },
    answer: (frame, line) => {
      const answered = waiting.answer(frame, line)
      if (answered?.note.live === undefined) return
      const { live, shown, permission } = answered.note
      const result = fields(frame.result)
      if (permission !== undefined) live.session.always.picked(permission, fields(result.outcome).optionId)
      if (shown !== undefined) live.emit({ _tag: "Withdrawn", requestId: shown.id })
      if (answered.request.method === "terminal/create" && frame.result) live.terminals.add(result.terminalId)
    },
    findings: (live) => [
      ...waiting
        .of(live.run)
        .filter(({ note }) => (note.live ?? live) === live && note.shown === undefined)
        .map(({ request }): Finding => ({
          kind: "request",
          detail: `the agent waits for the editor's ${request.method}`,
        })),
      ...Array.from(live.terminals, (): Finding => ({ kind: "tool", detail: "a terminal in the editor" })),
    ],
  }
}
