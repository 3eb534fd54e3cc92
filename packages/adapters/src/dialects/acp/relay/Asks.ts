/** The agent's requests that wait for the editor: approvals, questions, files and terminals. */
import type { Ask as Permission } from "../Always.ts"
import * as Approvals from "../Approvals.ts"
import { type Fields, fields, text } from "../Wire.ts"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Request } from "@torpor/core/model/Event"
import type { Id } from "@torpor/core/wire/JsonRpc"
import * as Message from "@torpor/core/relay/Message"
import type { Live } from "./EditorSession.ts"
import type { Run } from "@torpor/core/relay/Handshake"

export interface Asks {
  /** Notes a request or notification of the agent's, and gives the line that the editor is to get, if it is to get one. */
  readonly pass: (run: Run, live: Live | undefined, message: Message.Message) => string | undefined
  /** Takes an answer of the editor's to the run that asked. */
  readonly answer: (frame: Fields, line: string) => void
  /** What keeps a connection loaded, besides the requests that its thread knows of. */
  readonly findings: (live: Live) => ReadonlyArray<Finding>
}

interface Ask {
  readonly run: Run
  readonly live: Live | undefined
  readonly message: Message.Message
  readonly shown: Request | undefined
  readonly permission: Permission | undefined
}

const forPerson = (id: string, { method, params }: Message.Message, permission?: Permission): Request | undefined => {
  if (permission !== undefined) return Approvals.describe(id, permission)
  if (method !== "elicitation/create") return undefined
  return { id, kind: "question", title: text(params.message) ?? "a question" }
}

export const make = (): Asks => {
  const waiting = new Map<Id | undefined, Ask>()
  let renamed = 0

  const cancelled = (run: Run, notice: Message.Message): string => {
    const entry = [...waiting].find(([, ask]) => ask.run === run && ask.message.id === notice.params.requestId)
    if (entry === undefined || entry[0] === notice.params.requestId) return notice.line
    return Message.withParams(notice, { ...notice.params, requestId: entry[0] }).line
  }

  return {
    pass: (run, live, message) => {
      if (message.id === undefined)
        return message.method === "$/cancel_request" ? cancelled(run, message) : message.line
      if (message.method === "terminal/release") live?.terminals.delete(message.params.terminalId)
      const permission = message.method === Approvals.METHOD ? live?.session.always.read(message.params) : undefined
      const covered = permission && live?.session.always.covered(permission)
      if (covered !== undefined) {
        run.peer.respond(message.id, Approvals.response(covered))
        return undefined
      }
      // Each run counts from the start. A late answer to one that has died must not pass for an answer to its successor.
      const id = waiting.has(message.id) ? `torpor-${++renamed}` : message.id
      const shown = live && forPerson(String(id), message, permission)
      waiting.set(id, { run, live, message, shown, permission })
      if (shown !== undefined) live?.emit({ _tag: "Requested", request: shown })
      return id === message.id ? message.line : JSON.stringify({ ...message.frame, id })
    },
    answer: (frame, line) => {
      const id = Message.idOf(frame)
      const ask = waiting.get(id)
      if (ask === undefined) return
      waiting.delete(id)
      const { run, live, message, shown, permission } = ask
      run.process.writeLine(id === message.id ? line : JSON.stringify({ ...frame, id: message.id }))
      if (permission !== undefined)
        live?.session.always.picked(permission, fields(fields(frame.result).outcome).optionId)
      if (shown !== undefined) live?.emit({ _tag: "Withdrawn", requestId: shown.id })
      if (message.method === "terminal/create" && frame.result) live?.terminals.add(fields(frame.result).terminalId)
    },
    findings: (live) => [
      ...[...waiting.values()]
        .filter((ask) => ask.run === live.run && (ask.live ?? live) === live && ask.shown === undefined)
        .map(({ message }): Finding => ({
          kind: "request",
          detail: `the agent waits for the editor's ${message.method}`,
        })),
      ...Array.from(live.terminals, (): Finding => ({ kind: "tool", detail: "a terminal in the editor" })),
    ],
  }
}
