/** Starts or resumes a thread in an app-server, and reads back what is in force. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AdapterError, type Report, type Session } from "@torpor/core/adapter/Adapter"
import { readCheckpoint } from "../../agents/HistoryFiles.ts"
import * as Servers from "../../agents/codex/Servers.ts"
import type { Classify, Client } from "../../wire/RpcAgent.ts"
import * as History from "./History.ts"
import * as Probe from "./Probe.ts"
import * as Settings from "./Settings.ts"
import * as Wire from "./Wire.ts"

export interface Opening {
  readonly report: Report & { readonly checkpoint?: History.Checkpoint }
  readonly inForce: Wire.ThreadSettings
  /** How many turns ended while Torpor did not hold the session. */
  readonly added: number
  /** Waits for its MCP servers. */
  readonly ready: Effect.Effect<void>
}

export const whyNotResumed: Classify = ({ message }) => {
  if (message.includes("active writer")) return "held"
  return /rollout|invalid (session|thread) id|archived/i.test(message) ? "history" : "agent"
}

/** Codex's answer to `config/read` says what is wrong, and not where. */
const namingFile = ({ kind, message }: AdapterError) =>
  new AdapterError({ kind, message: message.replace("invalid configuration", "invalid config.toml") })

/** Codex keeps a conversation on the provider that it began on, whatever the config says by now. */
const otherProvider = (actual: string, configured: string) =>
  new AdapterError({
    kind: "agent",
    message:
      `Codex cannot move a conversation from the provider "${actual}" to "${configured}". ` +
      `Set model_provider back to "${actual}" and accept that, or start a new thread`,
  })

/** Waits until each configured server has started or failed. Asked for all at once, Codex would start a second copy. */
const awaitServers = (agent: Client, threadId: string, { mcp_servers }: Wire.Config): Effect.Effect<void> => {
  const status = (serverName: string) =>
    Effect.exit(
      agent.request("mcpServerStatus/list", { threadId, serverName, detail: "toolsAndAuthOnly" }, Schema.Unknown),
    )
  const all = Effect.forEach(Object.keys(mcp_servers ?? {}), status, { concurrency: "unbounded" })
  return Effect.asVoid(Effect.timeoutOption(all, Servers.PATIENCE_MS))
}

export const open: (agent: Client, session: Session) => Effect.Effect<Opening, AdapterError> = Effect.fnUntraced(
  function* (agent, session) {
    const { cwd, resume: threadId, settings } = session
    const last = yield* readCheckpoint(History.Checkpoint, session.checkpoint)
    yield* Settings.validate(agent, cwd, settings)
    const { config } = yield* Effect.mapError(agent.request("config/read", { cwd }, Wire.Configured), namingFile)
    const provider = config.model_provider ?? "openai"
    // Given a provider and no model, Codex would drop the thread's model for that of the config.
    const modelProvider = settings.model === undefined ? undefined : provider
    const params = { ...Settings.toOpen(settings, last?.grant), modelProvider }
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
        return { report: { nativeSessionId: threadId, accepted }, inForce, added: 0, ready: Effect.void }
      }
    }

    const kept = threadId === null ? undefined : last
    const resume = agent
      .request("thread/resume", { ...params, threadId, cwd, excludeTurns: true }, Wire.Opened, whyNotResumed)
      .pipe(
        Effect.mapError((error) => {
          const actual = /model provider from `(.+?)` to/.exec(error.message)?.[1]
          return actual === undefined ? error : otherProvider(actual, provider)
        }),
      )
    const opened = yield* threadId === null ? start(false) : resume
    if (opened.modelProvider !== provider) return yield* otherProvider(opened.modelProvider, provider)
    const { rollout, added } = yield* History.afterOpening(kept?.rollout, opened.thread.path ?? "")
    const { accepted, grant, inForce } = read(opened)
    const checkpoint: History.Checkpoint = { version: 1, rollout, grant }
    const report = { nativeSessionId: opened.thread.id, cwd: opened.cwd, accepted, checkpoint }
    return { report, inForce, added, ready: awaitServers(agent, opened.thread.id, config) }
  },
)
