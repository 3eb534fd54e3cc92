/** The connection of a client's thread. Its processes are its MCP servers and its commands, while the app-server is shared. */
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Process } from "@torpor/core/process/ProcessTable"
import { describe } from "@torpor/core/process/ProcessTree"
import { isNotice } from "@torpor/core/thread/Reminder"
import * as Verify from "@torpor/core/thread/Verify"
import { fields, text } from "@torpor/core/wire/Fields"
import type { Peer } from "@torpor/core/wire/JsonRpc"
import * as Helpers from "../../../agents/codex/Helpers.ts"
import * as Rollout from "../../../agents/codex/Rollout.ts"
import { isRunner } from "../../../agents/codex/Scripts.ts"
import { readCheckpoint } from "../../../agents/HistoryFiles.ts"
import * as RpcAgent from "../../../wire/RpcAgent.ts"
import * as History from "../History.ts"
import * as Session from "../Session.ts"
import * as Settings from "../Settings.ts"
import * as Wire from "../Wire.ts"
import * as Close from "./Close.ts"
import type { Context, Loaded } from "./Context.ts"
import { failure } from "./McpServers.ts"
import * as Resume from "./Resume.ts"

const isSettings = Schema.is(Wire.ThreadSettings)

/** What Codex runs in its own environment, such as a hook. It reports no hook that runs in the background, and a close ends one. */
export const hooksOf = ({ run }: Context): Effect.Effect<ReadonlyArray<Process>, AdapterError> => {
  const { tree } = run.process
  const isHook = (job: Process) => job.marker === tree.lineage().marker && !isRunner(job)
  return Effect.mapBoth(tree.census, { onFailure: failure, onSuccess: ({ jobs }) => jobs.filter(isHook) })
}

export const make: (context: Context, launch: Launch) => Effect.Effect<Connection, AdapterError, Scope.Scope> =
  Effect.fnUntraced(function* (context, launch) {
    const { client, run, server, families, mcpServers, asks } = context
    const { tree, emit } = launch
    const thread = context.threads.get(launch.session.threadId)
    if (thread === undefined) return yield* failure({ message: "no client has it open" })
    const root = () => thread.threadId ?? ""
    const family = Effect.suspend(() => families.loadedOf(root()))
    const session = yield* Session.make(launch, { ...server, tree: run.process.tree, family })
    const loadedAt = tree.lineage().since
    tree.setSharedAgent(run.process.tree.lineage().agents[0] ?? null)
    const closer = Close.make(context, tree, root, () => (loaded.isHidden = true))
    let hasHistory = false

    const inForce = () =>
      isSettings(thread.settings) ? Settings.read(thread.settings, undefined, undefined) : undefined

    const loaded: Loaded = {
      session,
      emit,
      isHidden: !thread.isPending,
      runsLeftover: false,
      claimServers: closer.claimServers,
      recordSettings: () => {
        const now = inForce()
        if (now === undefined) return
        emit({ _tag: "Changed", accepted: now.accepted, ...(hasHistory && { prompted: true }) })
        thread.recorded = { ...thread.recorded, ...now.accepted }
        session.record(() => ({ grant: now.grant }))
      },
      receive: (notification) => {
        const { method, params, sessionId } = notification
        session.threadId = thread.threadId ?? null
        if (!loaded.isHidden || method !== "warning") session.receive(notification)
        if (method === "thread/closed") closer.onClosed(sessionId)
        if (sessionId !== root() || loaded.isHidden) return
        if (/^thread\/(closed|archived|deleted)$/.test(method))
          emit({ _tag: "Exited", detail: "Codex closed the thread" })
        if (method === "turn/completed") loaded.runsLeftover = false
        if (method === "thread/settings/updated") thread.settings = fields(params.threadSettings)
        if (method === "thread/settings/updated" || (method === "turn/started" && !hasHistory)) {
          hasHistory ||= method === "turn/started"
          loaded.recordSettings()
        }
      },
    }
    thread.loaded = loaded
    yield* Effect.addFinalizer(() => Effect.sync(() => thread.loaded === loaded && (thread.loaded = undefined)))

    const open: Connection["open"] = Effect.fnUntraced(function* (recorded) {
      const isWake = !thread.isPending
      const kept = yield* readCheckpoint(History.Checkpoint, recorded.checkpoint)
      const changes = isWake ? Verify.changesOf({ requested: {}, accepted: thread.recorded }, recorded.settings) : {}
      if (!isWake) thread.recorded = recorded.settings
      const answer = yield* isWake
        ? Resume.afterSleep(context, thread, tree)
        : Resume.byClient(context, thread, tree, kept?.grant)
      const path = text(fields(answer.thread).path) ?? ""
      hasHistory = existsSync(path)
      // A client that opens a thread is shown its history as it is.
      const found = !(isWake && kept) && hasHistory ? { path, turn: (yield* Rollout.mark(path)).turn } : kept?.rollout
      const { rollout, added } = yield* History.afterOpening(found, path)
      const grant = inForce()?.grant
      if (grant === undefined) thread.losses.add("settings that Torpor does not understand")

      // The client's settings are not Torpor's to refuse. They are recorded once the thread is open.
      const report = {
        nativeSessionId: root(),
        accepted: {},
        ...(grant && { checkpoint: { version: 1, rollout, grant } as const }),
      }
      // What Codex says right after a resume has been read once it has answered one more request.
      const ready = isWake ? Effect.andThen(Effect.exit(family), mcpServers.awaitStarts(root())) : Effect.void
      yield* session.opened({ report, added, ready })
      loaded.claimServers()
      loaded.isHidden = false
      if (Object.keys(changes).length > 0) yield* Resume.change(context, thread, changes)
      return report
    })

    const submit: Connection["submit"] = Effect.fnUntraced(function* ({ id, content }) {
      loaded.recordSettings()
      // As an item of its own, the host's notice reaches the model, and no client shows it.
      for (const { text } of content.filter(isNotice)) {
        const notice = { type: "message", role: "developer", content: [{ type: "input_text", text }] }
        yield* server.request("thread/inject_items", { threadId: root(), items: [notice] }, Schema.Unknown)
      }
      const message = { id, content: content.filter((block) => !isNotice(block)) }
      const prompt = thread.prompt()
      loaded.runsLeftover = prompt?.messageId !== id
      if (prompt?.messageId !== id) return yield* session.submit(message)
      const call: Peer["call"] = (_method, _params, settle) => {
        run.forward(prompt.request, { isTurn: true, settle })
        prompt.onForwarded()
      }
      return yield* session.submit(message, RpcAgent.client({ ...run.peer, call }, launch.env))
    })

    const probe = Effect.gen(function* () {
      loaded.claimServers()
      const hooks = (yield* hooksOf(context)).filter(({ start }) => start >= loadedAt)
      const losses = hasHistory ? [...thread.losses] : ["the thread itself, which has had no message yet"]
      const findings: Array<Finding> = [
        ...(yield* session.probe),
        ...(yield* mcpServers.probe(root())),
        ...asks.findings(thread),
        ...hooks.map((hook): Finding => ({ kind: "hook", detail: `${describe([hook])}, which may be this thread's` })),
        ...losses.map((loss): Finding => ({ kind: "not-resumable", detail: `Codex would forget ${loss}` })),
        ...(client.isBehind()
          ? [{ kind: "request", detail: "the client has yet to read Codex's output" } as const]
          : []),
      ]
      // A thread that its client has left goes as soon as no work would go with it.
      return findings.filter(
        ({ kind }) => thread.isSubscribed || (kind !== "nothing-to-free" && kind !== "not-resumable"),
      )
    })

    return {
      processes: Helpers.processes,
      open,
      submit,
      probe,
      cancel: Effect.sync(session.turns.cancel),
      // The client answers Codex, and changes the settings, by itself.
      answer: () => Effect.void,
      configure: () => new AdapterError({ kind: "invalid", message: "its client chooses its settings" }),
      close: { ...closer.steps, persistence: session.saved },
    } satisfies Connection
  })
