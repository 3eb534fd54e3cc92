/** The agent under test, and the steps that the checks share. */
import assert from "node:assert/strict"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type * as Config from "@torpor/core/config/Config"
import type { ThreadView } from "@torpor/core/model/View"
import type { Kind } from "@torpor/core/model/Blocker"
import type { Settings } from "@torpor/core/model/Thread"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as LiveHost from "../LiveHost.ts"
import type * as MockModel from "../MockModel.ts"
import type { Abilities } from "../twin/Abilities.ts"

/** What the adapter says that it can do. What it does not claim is checked too, the other way. */
export interface Claims {
  /** Without one, its verdict must be `unknown`, and the other checks run with `idleEvidence: "processes"`. */
  readonly idleSignal: boolean
  /** Whether the agent reports a background shell, runs one that only the process table shows, or has none. */
  readonly backgroundShell: "reported" | "unreported" | "none"
  /** Whether the agent asks before it runs a command, in the `asking` mode. */
  readonly approvals: boolean
  /** The settings that it reads back from the agent. */
  readonly verifies: ReadonlyArray<keyof Settings>
}

export interface Subject extends Pick<LiveHost.Options, "script" | "sandbox" | "bins" | "config" | "env" | "platform"> {
  /** The name of a built-in agent or of one that `config` defines, or a function that makes your own adapter. */
  readonly agent: string | ((options: Pick<Config.Agent, "idleEvidence">) => Adapter)
  /** Settings to try. Each should differ from the agent's default. */
  readonly settings: Settings
  /** How those settings show in a request to the model. */
  readonly shownAs: Partial<Pick<MockModel.Request, "model" | "effort" | "thinking">>
  /**
   * The permission modes in which a shell command needs approval, and in which it runs outside any sandbox of the
   * agent's. By default, the agent's own.
   */
  readonly modes?: { readonly asking?: string; readonly unconfined?: string }
  readonly claims: Claims
  /** What the twin test can make it do, besides run commands and call MCP tools. */
  readonly abilities?: Abilities
  /** The seeds of the twin test to run. By default the first few, which play every scene once. */
  readonly twinSeeds?: ReadonlyArray<number>
}

export type Check = (subject: Subject) => Effect.Effect<void, TorporError, Scope.Scope>

/** Checks by name. */
export type Checks = Readonly<Record<string, Check>>

export interface Stage extends LiveHost.LiveHost {
  /** Turns idle unloading on, with the shortest timeout. */
  readonly enforce: (jobs?: Config.IdleUnload["jobs"]) => Effect.Effect<void>
  /** Lets a whole timeout pass, as shown by a thread that falls idle now and is unloaded for it. */
  readonly outlastTimeout: Effect.Effect<void, TorporError>
}

export const stage: (
  subject: Subject,
  options?: Pick<LiveHost.Options, "mcp" | "furnish"> & Pick<Config.Agent, "idleEvidence">,
) => Effect.Effect<Stage, never, Scope.Scope> = Effect.fnUntraced(function* (subject, options = {}) {
  const { mcp, furnish, idleEvidence = subject.claims.idleSignal ? "agent" : "processes" } = options
  const agent = typeof subject.agent === "string" ? subject.agent : subject.agent({ idleEvidence })
  const name = typeof agent === "string" ? agent : agent.name
  const agents = { ...subject.config?.agents, [name]: { ...subject.config?.agents?.[name], idleEvidence } }
  const live = yield* LiveHost.make({ ...subject, agent, mcp, furnish, config: { ...subject.config, agents } })
  // An agent that Torpor knows by name must be on the default allowlist. One's own adapter is still to earn that.
  const allowlist = typeof agent === "string" ? {} : { adapterAllowlist: [name] }
  return {
    ...live,
    enforce: (jobs = "leave") =>
      live.configure({
        executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 100, jobs, ...allowlist } },
      }),
    outlastTimeout: Effect.gen(function* () {
      const sibling = yield* live.start()
      yield* sibling.ask("hello")
      yield* sibling.until(isUnloaded)
    }),
  }
})

export const inMode = (permissionMode: string | undefined): { readonly settings: Settings } => ({
  settings: permissionMode === undefined ? {} : { permissionMode },
})

export const isUnloaded = ({ state }: ThreadView): boolean => state === "unloaded"

export const isBlockedBy =
  (...kinds: ReadonlyArray<Kind>) =>
  ({ blockers }: ThreadView): boolean =>
    blockers.some(({ kind }) => kinds.includes(kind))

/** Asserts that an unload is refused for one of these reasons. */
export const assertHeld: (
  live: LiveHost.LiveHost,
  chat: LiveHost.LiveThread,
  ...kinds: ReadonlyArray<Kind>
) => Effect.Effect<void, TorporError> = Effect.fnUntraced(function* ({ host }, { thread }, ...kinds) {
  const outcome = yield* Effect.match(host.unload({ thread }), { onSuccess: () => undefined, onFailure: (_) => _ })
  assert.ok(outcome?.reason._tag === "Blocked", outcome?.message ?? `it was unloaded in spite of: ${kinds.join(", ")}`)
  assert.ok(
    outcome.reason.blockers.some(({ kind }) => kinds.includes(kind)),
    outcome.message,
  )
})
