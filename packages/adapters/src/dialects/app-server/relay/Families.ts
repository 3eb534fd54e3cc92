/** Which threads of a shared app-server belong together. A thread's family is itself and its subagents, at any depth. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Client } from "../../../wire/RpcAgent.ts"
import * as Probe from "../Probe.ts"
import * as Wire from "../Wire.ts"

export interface Families {
  /**
   * Calls back with the id of the thread that heads this one's family. Codex announces no subagent, so it is asked about each
   * new id. The calls about one thread keep their order.
   */
  readonly withRoot: (threadId: string, use: (root: string) => void) => void
  /** Notes a thread that is no subagent, so that what is said of it is passed on at once. */
  readonly addRoot: (threadId: string) => void
  readonly rootOf: (threadId: string) => Effect.Effect<string>
  readonly loadedOf: (root: string) => Effect.Effect<ReadonlyArray<string>, AdapterError>
}

export const make = (server: Client): Families => {
  const roots = new Map<string, string>()
  const waiting = new Map<string, Array<(root: string) => void>>()

  const tell = (threadId: string, root: string) => {
    const users = waiting.get(threadId) ?? []
    waiting.delete(threadId)
    for (const use of users) use(root)
  }
  const learn = (threadId: string, root: string) => {
    roots.set(threadId, root)
    tell(threadId, root)
  }

  const withRoot: Families["withRoot"] = (threadId, use) => {
    const root = roots.get(threadId)
    if (root !== undefined) return use(root)
    const users = waiting.get(threadId)
    if (users !== undefined) return void users.push(use)
    waiting.set(threadId, [use])
    server.call("thread/read", { threadId }, Wire.Read, (exit) => {
      // A thread that is still being made cannot be read yet. Codex is then asked again the next time.
      if (Exit.isFailure(exit)) return tell(threadId, threadId)
      const parent = exit.value.thread.parentThreadId
      return parent ? withRoot(parent, (root) => learn(threadId, root)) : learn(threadId, threadId)
    })
  }
  const rootOf: Families["rootOf"] = (threadId) =>
    Effect.callback((resume) => withRoot(threadId, (root) => resume(Effect.succeed(root))))

  return {
    withRoot,
    rootOf,
    addRoot: (threadId) => learn(threadId, threadId),
    loadedOf: (root) =>
      Effect.flatMap(Probe.loaded(server), (ids) =>
        Effect.filter(ids, (id) => Effect.map(rootOf(id), (_) => _ === root)),
      ),
  }
}
