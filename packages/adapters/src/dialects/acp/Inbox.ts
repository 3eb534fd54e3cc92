/** What a session does with each message of the agent's: it follows the work, records the updates, and knows which are news. */
import type { Update } from "@torpor/core/model/Event"
import type { Incoming } from "@torpor/core/wire/JsonRpc"
import * as Controls from "./Controls.ts"
import type { Opener } from "./Opening.ts"
import type { Watcher } from "./Profile.ts"
import type { Prompts } from "./Prompts.ts"
import type { Parts } from "./Session.ts"
import * as Updates from "./Updates.ts"
import * as Wire from "./Wire.ts"

export interface Inbox {
  /** Takes a request or a notification of this session, or of none. Returns false if it is no news to a client. */
  readonly receive: (incoming: Incoming) => boolean
  readonly hasSubagent: (sessionId: string | undefined) => boolean
}

export const make = (parts: Parts, opener: Opener, prompts: Prompts, watcher: Watcher | undefined): Inbox => {
  const { options, work, turns, timers, settings, history, remember } = parts
  const translate = Updates.fromVersion2()
  const subagents = new Set<string | undefined>()

  const store = (update: Update) => {
    if (options.isEditors || !Updates.isAside(update)) options.launch.emit({ _tag: "Update", update })
  }

  /** Takes an update of the session, or of that subagent's. */
  const record = (update: Update, subagent?: string): boolean => {
    const replay = opener.replay()
    const announced = Updates.subagentOf(update)
    if (announced !== undefined) subagents.add(announced)
    if (replay?.to === "nobody") return false
    if (replay?.to === "editor") return true
    if (subagent !== undefined) store(Updates.aside(update, subagent))
    else if (opener.greeting().version === 1) store(update)
    else translate(update, replay === undefined).forEach(store)
    return true
  }

  const onUpdate = (update: Update): boolean => {
    const controls = Controls.updated(settings.controls(), update)
    if (controls !== undefined) settings.replace(controls)
    if (controls !== undefined && settings.isApplying()) return false

    const { sessionUpdate: kind, state } = update
    const replay = opener.replay()
    const isLive = replay === undefined
    // A state is the session's present one, even amid its history. The rest of a second replay has been seen before.
    const call = kind === "state_update" || !replay?.isRepeat ? work.observe(update) : undefined
    if (call !== undefined && timers?.observe(call, update, !isLive)) remember()

    if (kind === "state_update" && state === "idle") turns.resting(prompts.outcomeOf(update))
    else if (kind === "state_update" && state !== "unknown" && opener.isOpen()) turns.working(2)
    else if (kind === "compaction_update" && isLive) history.rewritten()
    replay?.search?.observe(update)
    if (isLive) {
      prompts.observe(update)
      watcher?.update?.(update)
    }
    return record(update)
  }

  return {
    hasSubagent: (sessionId) => subagents.has(sessionId),
    receive: ({ id, method, params: raw }) => {
      const params = Wire.fields(raw)
      const { update } = params
      if (method === "session/update" && Wire.isUpdate(update)) {
        const sessionId = Wire.text(params.sessionId)
        if (sessionId !== opener.sessionId() && subagents.has(sessionId)) return record(update, sessionId)
        return onUpdate(options.profile.translate?.(update) ?? update)
      }
      watcher?.receive?.(method, params)
      const isHidden = settings.isApplying() || opener.replay()?.to === "nobody"
      return id !== undefined || params.sessionId === undefined || !isHidden
    },
  }
}
