/** Codex's requests to the client. The client answers them, and the thread only notes what it waits for and what was granted. */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Message } from "@torpor/core/relay/Message"
import { type Fields, fields } from "@torpor/core/wire/Fields"
import * as Asked from "../Asks.ts"
import { digest } from "../Settings.ts"
import * as Wire from "../Wire.ts"
import type { OpenThread } from "./Context.ts"

export interface Asks {
  /** Notes a request. Gives the answer to it if the client has given one for the whole session. */
  readonly add: (request: Message, thread: OpenThread | undefined) => Fields | undefined
  readonly onAnswer: (frame: Fields) => void
  /** Codex no longer waits for that request. Gives whether the client was ever shown it. */
  readonly onResolved: (id: unknown) => boolean
  /** What the thread waits for, besides the answers of a person, which the host knows of. */
  readonly findings: (thread: OpenThread) => ReadonlyArray<Finding>
}

interface Waiting {
  readonly thread: OpenThread
  readonly method: string
  readonly isForPerson: boolean
  /** What an approval for the session covers. */
  readonly rules: ReadonlyArray<string>
}

const decode = Schema.decodeUnknownOption(Wire.Ask)

export const make = (): Asks => {
  const waiting = new Map<unknown, Waiting>()
  const neverShown = new Set<unknown>()

  const remove = (id: unknown) => {
    const found = waiting.get(id)
    waiting.delete(id)
    if (found?.isForPerson) found.thread.loaded?.emit({ _tag: "Withdrawn", requestId: String(id) })
    return found
  }

  return {
    add: ({ id, method, params }, thread) => {
      // Codex asks again when a client comes back to the thread.
      if (thread?.loaded === undefined || waiting.has(id)) return undefined
      const { session, emit } = thread.loaded
      const asked = Option.getOrUndefined(decode({ method, params }))
      const ask = asked && Asked.read(asked, (item) => session.items.get(item))
      // Codex approves each file by itself. A command that needs a person each time is never covered.
      const [files, root] = ask?.rule?.shared ?? []
      const parts = Array.isArray(files) ? files.map((file) => [file, root]) : ask?.rule ? [ask.rule.shared] : []
      const rules = parts.map((part) => digest(method, params.threadId, part, session.checkpoint?.grant.digest))
      if (rules.length > 0 && rules.every((rule) => thread.approved.has(rule))) {
        neverShown.add(id)
        return { decision: "acceptForSession" }
      }
      waiting.set(id, { thread, method, rules, isForPerson: ask?.request !== undefined })
      if (ask?.request !== undefined) emit({ _tag: "Requested", request: { id: String(id), ...ask.request } })
      return undefined
    },

    onAnswer: (frame) => {
      const found = remove(frame.id)
      const { decision, scope, _meta } = fields(frame.result)
      const isForSession = decision === "acceptForSession"
      if (isForSession && found?.rules.length) for (const rule of found.rules) found.thread.approved.add(rule)
      else if (isForSession || scope === "session" || fields(_meta).persist === "session") {
        found?.thread.losses.add("a permission that was granted for the session")
      }
    },

    onResolved: (id) => {
      remove(id)
      return !neverShown.delete(id)
    },

    findings: (thread) =>
      [...waiting.values()]
        .filter((_) => _.thread === thread && !_.isForPerson)
        .map(({ method }) => ({ kind: "request", detail: `Codex waits for the client's ${method}` })),
  }
}
