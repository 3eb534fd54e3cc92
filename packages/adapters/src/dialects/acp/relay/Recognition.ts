/** Which agent the proxy wraps, and whether it can tell when that agent is idle. */
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Profile } from "../Profile.ts"
import * as Profiles from "../Profiles.ts"
import type { Greeting } from "../Wire.ts"
import { builtins } from "../../../agents/Builtins.ts"
import { unknownAgent } from "@torpor/core/adapter/Adapter"
import type { Agent as AgentConfig, Values } from "@torpor/core/config/Config"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"

export interface Agent extends Pick<AgentConfig, "idleEvidence"> {
  readonly name: string
  readonly profile: Profile
  readonly greeting: Greeting
  readonly proven: boolean
}

/** What the user asked for: an agent by its name, or a command. */
export interface Choice {
  readonly agent?: string | undefined
  readonly command: ReadonlyArray<string>
}

const configured = (agents: Values["agents"], name: string): AgentConfig =>
  (Object.hasOwn(agents, name) && agents[name]) || {}

export const commandOf = (
  { agent, command }: Choice,
  agents: Values["agents"],
): Effect.Effect<ReadonlyArray<string>, TorporError> => {
  if (agent === undefined) return Effect.succeed(command)
  const builtin = builtins.get(agent)
  const known = [...builtins].filter(([, { protocol }]) => protocol === "acp").map(([name]) => name)
  if (builtin !== undefined && builtin.protocol !== "acp") {
    return invalid(`The agent "${agent}" does not speak ACP. These do: ${known.join(", ")}.`)
  }
  const found = configured(agents, agent).command ?? builtin?.command
  return found === undefined
    ? unknownAgent(agent, [...new Set([...known, ...Object.keys(agents)])])
    : Effect.succeed(found)
}

/** The profile by the command's name, until the agent has said who it is. The first process must start as later ones do. */
export const guess = ({ agent, command: [file = ""] }: Choice): Profile =>
  Profiles.named(agent ?? [...builtins].find(([, { command }]) => command[0] === basename(file))?.[0])

/** An agent's threads carry the name that the user knows it by. */
export const recognise = (choice: Choice, agents: Values["agents"], greeting: Greeting): Agent => {
  const builtin = Profiles.recognise(greeting)
  const defined = Object.keys(agents).find((name) => Equal.equals(agents[name]?.command, choice.command))
  const name = choice.agent ?? builtin ?? defined ?? greeting.name?.replace(/[^\w@./-]+/g, "-") ?? "acp"
  const profile = Profiles.named(builtin)
  const { idleEvidence } = configured(agents, name)
  const proven = builtins.get(builtin ?? "")?.proven === true || idleEvidence === "processes"
  return { name, profile, greeting, idleEvidence, proven }
}

/** Whether anything could ever show that it is idle. */
export const showsIdle = ({ profile, greeting, idleEvidence }: Agent): boolean =>
  profile.signals === true || greeting.version === 2 || idleEvidence === "processes"
