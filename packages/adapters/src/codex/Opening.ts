/** Starts or resumes a thread in an app-server, and reads back what is in force. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AdapterError, Report, Session } from "@torpor/core/adapter/Adapter"
import type { Classify, Client } from "../wire/RpcAgent.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Probe from "./Probe.ts"
import * as Rollout from "./Rollout.ts"
import * as Settings from "./Settings.ts"
import * as Wire from "./Wire.ts"

export interface Opening {
  readonly report: Report & { readonly checkpoint?: Checkpoint.Checkpoint }
  readonly inForce: Wire.ThreadSettings
  /** How many turns ended while Torpor did not hold the session. */
  readonly added: number
}

const whyNotResumed: Classify = ({ message }) => {
  if (message.includes("active writer")) return "held"
  return /rollout|invalid (session|thread) id|archived/i.test(message) ? "history" : "agent"
}

export const open: (agent: Client, session: Session) => Effect.Effect<Opening, AdapterError> = Effect.fnUntraced(
  function* (agent, session) {
    const { cwd, resume: threadId, settings } = session
    const last = Checkpoint.of(session)
    yield* Settings.validate(agent, cwd, settings)
    const params = Settings.toOpen(settings, last?.grant)
    const read = (opened: Wire.Opened) => {
      const inForce = { ...opened, effort: opened.reasoningEffort, sandboxPolicy: opened.sandbox }
      return { inForce, ...Settings.read(inForce, settings.permissionMode, last?.grant) }
    }
    // Codex starts a thread in its own folder. Told the folder, it would also mark it as trusted in the user's config.
    const start = (ephemeral: boolean) => agent.request("thread/start", { ...params, ephemeral }, Wire.Opened)

    // A goal or a queue goes on the moment that the thread resumes. So the permissions are tried on an empty thread
    // first, and if they differ, the host gets that report to refuse.
    if (threadId !== null && settings.permissionMode !== undefined && (yield* Probe.goesOn(agent, threadId))) {
      const trial = yield* start(true)
      yield* agent.request("thread/unsubscribe", { threadId: trial.thread.id }, Schema.Unknown)
      const { accepted, inForce } = read(trial)
      if (accepted.permissionMode !== settings.permissionMode) {
        return { report: { nativeSessionId: threadId, accepted }, inForce, added: 0 }
      }
    }

    const kept = threadId === null ? undefined : last
    const added = kept === undefined ? [] : yield* Rollout.after(kept.rollout)
    const opened = yield* threadId === null
      ? start(false)
      : agent.request("thread/resume", { ...params, threadId, cwd, excludeTurns: true }, Wire.Opened, whyNotResumed)
    const { accepted, grant, inForce } = read(opened)

    const rollout = { path: opened.thread.path ?? "", turn: added.at(-1) ?? kept?.rollout.turn ?? null }
    if (rollout.path !== kept?.rollout.path) yield* Rollout.check(rollout)
    const checkpoint = { rollout, grant, always: kept?.always ?? [] }
    const report = { nativeSessionId: opened.thread.id, cwd: opened.cwd, accepted, checkpoint }
    return { report, inForce, added: added.length }
  },
)
