/** Closes one thread in an app-server that stays, and sees to it that its tree holds its MCP servers and no other's. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Connection } from "@torpor/core/adapter/Adapter"
import type { Process } from "@torpor/core/process/ProcessTable"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import type { Context } from "./Context.ts"
import { failure } from "./McpServers.ts"

export interface Close {
  /** Makes the MCP servers that have started the thread's own, unless its close has begun. */
  readonly claimServers: () => void
  /** Codex says that it has closed that thread. */
  readonly onClosed: (threadId: unknown) => void
  readonly steps: Omit<Connection["close"], "persistence">
}

const Unsubscribed = Schema.Struct({ status: Schema.String })

const BY_COUNT =
  "Codex closed the thread, and of the MCP servers that could be its own, only as many run as other threads have"

/** `root` gives Codex's id of the thread. */
export const make = (context: Context, tree: ProcessTree, root: () => string, onBegin: () => void): Close => {
  const { run, server, families, mcpServers } = context
  const waiting = new Map<unknown, Deferred.Deferred<void>>()
  const claimed = new Set<Process>()
  let hasBegun = false

  /** A resume before `thread/closed` would be refused. */
  const closeThread = Effect.fnUntraced(function* (threadId: string) {
    const closed = Deferred.makeUnsafe<void>()
    waiting.set(threadId, closed)
    const { status } = yield* server.request("thread/unsubscribe", { threadId }, Unsubscribed)
    if (status !== "notLoaded") yield* Deferred.await(closed)
  })

  const closeFamily = Effect.gen(function* () {
    const inDoubt = yield* mcpServers.beginClose(root(), [...claimed])
    yield* Effect.mapError(tree.disown(inDoubt), failure)
    // Subagents outlive the close of their parent.
    yield* Effect.forEach(yield* families.loadedOf(root()), closeThread, { concurrency: "unbounded" })
    return inDoubt.length === 0
      ? "Codex closed the thread"
      : yield* Effect.as(mcpServers.awaitClosed(inDoubt), BY_COUNT)
  })

  /** With Codex gone, no thread has a use for a server, whoever's it was. */
  const serverExit = Effect.map(run.agent.exit, () => {
    tree.ownHelpers([...claimed])
    return "Codex has exited"
  })
  const isServerGoing = () => context.isEnding || !run.isOpen()

  const transport = Effect.gen(function* () {
    hasBegun = true
    onBegin()
    const evidence = yield* isServerGoing()
      ? Effect.andThen(run.process.dismiss, serverExit)
      : Effect.raceFirst(
          Effect.catchIf(closeFamily, isServerGoing, () => serverExit),
          serverExit,
        )
    tree.setSharedAgent(null)
    return evidence
  })
  const output = Effect.suspend(() =>
    isServerGoing() ? run.agent.close.output : Effect.succeed("all that Codex said before the close was read"),
  )

  return {
    steps: { transport, output },
    onClosed: (threadId) => {
      const closed = waiting.get(threadId)
      if (closed !== undefined) Deferred.doneUnsafe(closed, Effect.void)
    },
    claimServers: () => {
      if (hasBegun) return
      for (const process of mcpServers.of(root())) claimed.add(process)
      tree.ownHelpers(mcpServers.of(root()))
    },
  }
}
