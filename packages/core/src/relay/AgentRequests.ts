/** The agent's requests that wait for the client's answer, each with what the dialect wants to remember of it. */
import type { Fields } from "../wire/Fields.ts"
import type { Message } from "./Message.ts"
import type { Upstream } from "./Upstream.ts"

export interface Waiting<A> {
  /** The id under which the client knows it. */
  readonly id: unknown
  readonly upstream: Upstream
  readonly request: Message
  readonly note: A
}

export interface AgentRequests<A> {
  /** Notes a request, and gives the line that the client is to get. */
  readonly add: (upstream: Upstream, request: Message, note: (id: string) => A) => string
  /** Takes an answer of the client's to the process that asked. */
  readonly answer: (frame: Fields, line: string) => Waiting<A> | undefined
  readonly of: (upstream: Upstream) => ReadonlyArray<Waiting<A>>
  readonly isEmpty: () => boolean
}

export const make = <A>(): AgentRequests<A> => {
  const waiting = new Map<unknown, Waiting<A>>()
  let renamed = 0
  return {
    add: (upstream, request, note) => {
      // Each process counts from the start. A late answer to one that has died must not pass for an answer to its successor.
      const id = waiting.has(request.id) ? `torpor-${++renamed}` : request.id
      waiting.set(id, { id, upstream, request, note: note(String(id)) })
      return id === request.id ? request.line : JSON.stringify({ ...request.frame, id })
    },
    answer: (frame, line) => {
      const found = waiting.get(frame.id)
      if (found === undefined) return undefined
      waiting.delete(frame.id)
      const { id } = found.request
      found.upstream.agent.writeLine(id === frame.id ? line : JSON.stringify({ ...frame, id }))
      return found
    },
    isEmpty: () => waiting.size === 0,
    of: (upstream) => [...waiting.values()].filter((_) => _.upstream === upstream),
  }
}
