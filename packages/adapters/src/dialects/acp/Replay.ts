/** Checks an agent's history by what it replays. That is all the evidence there is where its files are unknown. */
import type { Update } from "@torpor/core/model/Event"
import type { Checkpoint } from "./Checkpoint.ts"
import { isToolCall, list, text, textOf } from "./Wire.ts"

const EXCERPT = 80

/** Agents may trim or join the parts of a message when they save it. */
const squeezed = (update: Update): string => {
  if (update.sessionUpdate === "agent_message_chunk") return textOf(update).replace(/\s+/g, "")
  if (update.sessionUpdate !== "agent_message") return ""
  return list(update.content).reduce((all, block) => all + (text(block.text) ?? "").replace(/\s+/g, ""), "")
}

/** The start and the end of what the agent has said since its last tool call, and whether it has sent any output at all. */
export interface Said {
  readonly head: string
  readonly tail: string
  readonly spoke: boolean
}

export const silence: Said = { head: "", tail: "", spoke: false }

export const hear = ({ head, tail, spoke }: Said, update: Update): Said => {
  if (isToolCall(update)) return { ...silence, spoke: true }
  const more = squeezed(update)
  return { head: (head + more).slice(0, EXCERPT), tail: (tail + more).slice(-EXCERPT), spoke: spoke || more !== "" }
}

/** Agents put notices that they never save before or after a reply, so either end is enough to know it by. */
export const excerpts = ({ head, tail }: Said): ReadonlyArray<string> => (head === "" ? [] : [...new Set([head, tail])])

export interface Search {
  readonly observe: (update: Update) => void
  readonly isEmpty: () => boolean
  /** What the replay lacks, if it lacks anything. */
  readonly shortfall: () => string | undefined
}

/** Looks for the last reply in a replay, which is never held whole. A session with no checkpoint must show a message. */
export const search = (known: Checkpoint | undefined): Search => {
  let missing = known?.reply ?? []
  let window = ""
  let empty = true
  return {
    observe: (update) => {
      if (/^(user|agent)_message/.test(update.sessionUpdate)) empty = false
      window = window.slice(-EXCERPT) + squeezed(update)
      if (missing.some((excerpt) => window.includes(excerpt))) missing = []
    },
    isEmpty: () => empty,
    shortfall: () => {
      if (empty && (known?.answered ?? true)) return "the agent opened the session and has no history of it"
      return missing.length > 0 ? "the agent's history of the session lacks its last reply" : undefined
    },
  }
}
