/** The connection of a client's thread. Its processes are its MCP servers and its commands, while the app-server is shared. */
import { existsSync } from "node:fs"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection, type Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Process } from "@torpor/core/process/ProcessTable"
import { describe } from "@torpor/core/process/ProcessTree"
import { isNotice } from "@torpor/core/thread/Reminder"
import * as Verify from "@torpor/core/thread/Verify"
import { fields, text } from "@torpor/core/wire/Fields"
import * as Helpers from "../../../agents/codex/Helpers.ts"
import * as Rollout from "../../../agents/codex/Rollout.ts"
import { isRunner } from "../../../agents/codex/Scripts.ts"
import { readCheckpoint } from "../../../agents/HistoryFiles.ts"
import * as History from "../History.ts"
import * as Session from "../Session.ts"
import * as Settings from "../Settings.ts"
import * as Wire from "../Wire.ts"
import type { Context, Loaded } from "./Context.ts"
import * as Resume from "./Resume.ts"

const failure = ({ message }: { readonly message: string }) => new AdapterError({ kind: "agent", message })

const isSettings = Schema.is(Wire.ThreadSettings)
const Unsubscribed = Schema.Struct({ status: Schema.String })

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
    /** The threads whose close is being waited for. */
    const closing = new Map<unknown, Deferred.Deferred<void>>()
    const claimed = new Set<Process>()
    let isClosing = false
    let hasHistory = false

    const inForce = () =>
      isSettings(thread.settings) ? Settings.read(thread.settings, undefined, undefined) : undefined

    const loaded: Loaded = {
      session,
      emit,
      isHidden: !thread.isPending,
      claimServers: () => {
        const started = isClosing ? [] : mcpServers.of(root())
        for (const process of started) claimed.add(process)
        tree.ownHelpers(started)
      },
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
        const closed = method === "thread/closed" ? closing.get(sessionId) : undefined
        if (closed !== undefined) Deferred.doneUnsafe(closed, Effect.void)
        if (sessionId !== root() || loaded.isHidden) return
        if (/^thread\/(closed|archived|deleted)$/.test(method))
          emit({ _tag: "Exited", detail: "Codex closed the thread" })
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
      const { grant } = inForce() ?? {}
      if (grant === undefined) return yield* failure({ message: "the thread's settings were not understood" })

      // The client's settings are not Torpor's to refuse. They are recorded once the thread is open.
      const report = { nativeSessionId: root(), accepted: {}, checkpoint: { version: 1, rollout, grant } } as const
      // What Codex says right after a resume has been read once it has answered one more request.
      const ready = isWake ? Effect.andThen(Effect.exit(family), mcpServers.awaitStarts(root())) : Effect.void
      yield* session.opened({ report, added, ready })
      loaded.claimServers()
      loaded.isHidden = false
      if (Object.keys(changes).length > 0) yield* Resume.change(context, thread, changes)
      return report
    })

    const submit: Connection["submit"] = Effect.fnUntraced(function* ({ id, content: [first = {}] }) {
      const prompt = thread.prompt()
      if (prompt?.messageId !== id) return yield* failure({ message: "its client has not sent this message" })
      loaded.recordSettings()
      // As an item of its own, the host's notice reaches the model, and no client shows it.
      if (isNotice(first)) {
        const notice = {
          type: "message",
          role: "developer",
          content: [{ type: "input_text", text: fields(first).text }],
        }
        yield* server.request("thread/inject_items", { threadId: root(), items: [notice] }, Schema.Unknown)
      }
      session.turns.submitting(id)
      const refused = Deferred.makeUnsafe<void, AdapterError>()
      run.forward(prompt.request, {
        isTurn: true,
        settle: (exit) => {
          session.turns.placed(Exit.isSuccess(exit) ? text(fields(fields(exit.value).turn).id) : undefined)
          // Only an error response proves that the message did not run. If Codex has gone, nobody can say.
          Deferred.doneUnsafe(
            refused,
            Exit.isFailure(exit) && run.isOpen() ? failure({ message: "Codex refused the message" }) : Effect.void,
          )
        },
      })
      prompt.onForwarded()
      return yield* Deferred.await(refused)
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

    /** A resume before `thread/closed` would be refused. */
    const closeThread = Effect.fnUntraced(function* (threadId: string) {
      const closed = Deferred.makeUnsafe<void>()
      closing.set(threadId, closed)
      const { status } = yield* server.request("thread/unsubscribe", { threadId }, Unsubscribed)
      if (status !== "notLoaded") yield* Deferred.await(closed)
    })

    const closeFamily = Effect.gen(function* () {
      const inDoubt = mcpServers.beginClose(root(), [...claimed])
      yield* Effect.mapError(tree.disown(inDoubt), failure)
      // Subagents outlive the close of their parent.
      yield* Effect.forEach(yield* family, closeThread, { concurrency: "unbounded" })
      if (inDoubt.length === 0) return "Codex closed the thread"
      yield* mcpServers.awaitClosed(inDoubt)
      return "Codex closed the thread, and of the MCP servers that started along with other threads', only as many run as those have"
    })
    const serverExit = Effect.as(run.agent.exit, "Codex has exited")

    return {
      processes: Helpers.processes,
      open,
      submit,
      probe,
      cancel: Effect.sync(session.turns.cancel),
      // The client answers Codex, and changes the settings, by itself.
      answer: () => Effect.void,
      configure: () => new AdapterError({ kind: "invalid", message: "its client chooses its settings" }),
      close: {
        transport: Effect.gen(function* () {
          isClosing = loaded.isHidden = true
          const closed = context.isEnding
            ? Effect.andThen(run.process.dismiss, serverExit)
            : Effect.raceFirst(
                Effect.catch(closeFamily, (error) => (run.isOpen() ? error : serverExit)),
                serverExit,
              )
          return yield* Effect.tap(
            closed,
            Effect.sync(() => tree.setSharedAgent(null)),
          )
        }),
        output: Effect.suspend(() =>
          context.isEnding || !run.isOpen()
            ? run.agent.close.output
            : Effect.succeed("all that Codex said before the close was read"),
        ),
        persistence: session.saved,
      },
    } satisfies Connection
  })
