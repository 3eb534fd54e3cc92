import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { type Adapter, Adapters, unknownAgent } from "@torpor/core/adapter/Adapter"
import { Config, type Values } from "@torpor/core/config/Config"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"
import { type Builtin, builtins, type Options } from "./agents/Builtins.ts"
import { familyOf } from "./agents/Families.ts"

export { type Builtin, builtins, type Options }

// Imported on first use: a host pays only for the agents that it runs.
const modules: Record<Builtin["protocol"], () => Promise<{ readonly make: (options: Options) => Adapter }>> = {
  "claude-code": () => import("./dialects/stream-json/ClaudeCode.ts"),
  codex: () => import("./dialects/app-server/Codex.ts"),
  acp: () => import("./dialects/acp/Acp.ts"),
}

/** The adapter for a built-in agent, or for one that the config defines by its command. */
export const resolve = (name: string, agents: Values["agents"] = {}): Effect.Effect<Adapter, TorporError> => {
  const builtin = builtins.get(name)
  const { command = builtin?.command, idleEvidence } = (Object.hasOwn(agents, name) && agents[name]) || {}
  if (command === undefined && Object.hasOwn(agents, name))
    return invalid(`The agent "${name}" needs agents.${name}.command in the config.`)
  if (command === undefined) return unknownAgent(name, [...new Set([...builtins.keys(), ...Object.keys(agents)])])
  // Whoever accepts process evidence for an agent wants it unloaded.
  const proven = builtin?.proven === true || idleEvidence === "processes"
  return Effect.map(Effect.promise(modules[builtin?.protocol ?? "acp"]), ({ make }) =>
    make({ name, command, proven, idleEvidence }),
  )
}

/** Every agent, as the config in force sets it up, after the given adapters of your own. */
export const layer = (...own: ReadonlyArray<Adapter>): Layer.Layer<Adapters, never, Config> =>
  Layer.effect(
    Adapters,
    Config.useSync((config) => ({
      familyOf,
      get: (name) =>
        Effect.suspend(() => {
          const adapter = own.find((_) => _.name === name)
          return adapter ? Effect.succeed(adapter) : resolve(name, SubscriptionRef.getUnsafe(config).agents)
        }),
    })),
  )
