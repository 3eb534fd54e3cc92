/** Records a session's updates in its thread, and knows which of them are news. */
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Update } from "@torpor/core/model/Event"
import type { Search } from "./Replay.ts"
import * as Updates from "./Updates.ts"

/** What an agent sends while it answers a request that opens the session is its history. */
export interface Replay {
  /** Who has yet to see it. */
  readonly to: "nobody" | "editor" | "all"
  /** Whether this connection has seen it before. */
  readonly isRepeat: boolean
  readonly search?: Search | undefined
}

export interface Recorder {
  replay: Replay | undefined
  readonly isHiding: () => boolean
  readonly hasSubagent: (sessionId: unknown) => sessionId is string
  /** Takes an update of the session, or of that subagent's. Returns whether it is news to a client. */
  readonly take: (update: Update, subagent?: string) => boolean
}

export interface Options extends Pick<Launch, "emit"> {
  readonly version: () => 1 | 2
  readonly isEditors: boolean
}

export const make = ({ emit, version, isEditors }: Options): Recorder => {
  const translate = Updates.fromVersion2()
  const subagents = new Set<unknown>()

  const store = (update: Update) => {
    if (isEditors || !Updates.isAside(update)) emit({ _tag: "Update", update })
  }

  const recorder: Recorder = {
    replay: undefined,
    isHiding: () => recorder.replay?.to === "nobody",
    hasSubagent: (sessionId): sessionId is string => subagents.has(sessionId),
    take: (update, subagent) => {
      const { replay } = recorder
      const announced = Updates.subagentOf(update)
      if (announced !== undefined) subagents.add(announced)
      const whole = subagent === undefined ? update : Updates.aside(update, subagent)
      if (recorder.isHiding()) return false
      if (replay?.to === "editor") return true
      if (version() === 1 || subagent !== undefined) store(whole)
      else translate(update, replay === undefined).forEach(store)
      return true
    },
  }
  return recorder
}
