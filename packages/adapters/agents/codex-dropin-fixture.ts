/** A sandbox in which a client can start plain Codex or the drop-in, and a test can ask Torpor about the threads. */
import { readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Client from "@torpor/core/client/Client"
import type { ThreadView } from "@torpor/core/model/View"
import { connect, type Serve } from "../../cli/test/codexClient.ts"
import * as Terminal from "../../cli/test/Terminal.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import { bins } from "./support.ts"

export const TORPOR_CODEX = join(dirname(Terminal.TORPOR), "torpor-codex.js")

export const fullAccess = { sandbox: "danger-full-access", approvalPolicy: "never" }

export const isBlockedBy =
  (kind: string) =>
  ({ blockers }: ThreadView) =>
    blockers.some((blocker) => blocker.kind === kind)

export const site = Effect.fnUntraced(function* ({
  idleTimeoutMs = 3_600_000,
  ...options
}: Terminal.Options & { idleTimeoutMs?: number } = {}) {
  const config = { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs } } } as const
  const terminal = yield* Terminal.make({ agent: "codex", bins, config, ...options })
  const { sandbox, home, env, launch } = terminal
  const torpor = yield* Client.make({ home, env })
  const configFile = join(sandbox.home, ".codex/config.toml")

  const start = Effect.fnUntraced(function* (
    command: ReadonlyArray<string>,
    services?: Record<string, Serve>,
    capabilities?: object,
  ) {
    const { child, ended } = launch([...command, "app-server"])
    const client = connect(child, services)
    yield* client.initialize(capabilities)
    return { ...client, child, exit: ended }
  })
  /** Waits until Torpor's view of Codex's thread satisfies the predicate. */
  const until = (threadId: string, predicate: (view: ThreadView) => boolean) =>
    eventually(torpor.list({}), ({ threads }) =>
      threads.some(({ nativeSessionId }) => nativeSessionId === threadId),
    ).pipe(Effect.andThen(eventually(torpor.get({ thread: threadId }), predicate)))

  return {
    ...terminal,
    torpor,
    until,
    plain: (services?: Record<string, Serve>) => start(["codex"], services),
    dropIn: (services?: Record<string, Serve>, capabilities?: object) =>
      start([process.execPath, TORPOR_CODEX], services, capabilities),
    /** Waits until nothing blocks an unload by hand, and gives its receipt. */
    unload: (threadId: string) =>
      until(threadId, ({ blockers }) => blockers.every(({ kind }) => kind === "nothing-to-free")).pipe(
        Effect.flatMap(({ state }) =>
          state === "unloaded" ? Effect.succeed(null) : torpor.unload({ thread: threadId }),
        ),
        Effect.retry({ while: ({ reason }) => reason._tag === "Blocked", times: 5 }),
      ),
    servers: Witness.mcpServers(sandbox),
    /** Puts lines at the top of Codex's config. */
    addConfig: (...lines: Array<string>) =>
      writeFileSync(configFile, [...lines, readFileSync(configFile, "utf8")].join("\n")),
    inWorkspace: (name: string) => join(sandbox.cwd, name),
  }
})
