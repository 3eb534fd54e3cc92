/** The agents that Torpor knows by name. */
import type { Adapter } from "@torpor/core/adapter/Adapter"
import * as Identity from "../../agents/Identity.ts"
import type { Profile } from "./Profile.ts"
import * as Claude from "./profiles/Claude.ts"
import * as Codex from "./profiles/Codex.ts"
import * as Gemini from "./profiles/Gemini.ts"
import * as OpenCode from "./profiles/OpenCode.ts"
import * as Qwen from "./profiles/Qwen.ts"
import * as Recovery from "./Recovery.ts"
import type { Fields, Greeting } from "./Wire.ts"

const profiles: ReadonlyMap<string, Profile> = new Map([
  ["claude-acp", Claude.profile],
  ["codex-acp", Codex.profile],
  ["gemini", Gemini.profile],
  ["opencode", OpenCode.profile],
  ["qwen-code", Qwen.profile],
])

/** Torpor's name for the agent that gave this greeting. */
export const recognise = (greeting: Greeting): string | undefined =>
  [...profiles].find(([, { knownAs }]) => knownAs === greeting.name)?.[0]

export const named = (name: string | undefined): Profile => profiles.get(name ?? "") ?? {}

/** What Torpor asks for in `initialize`, before it knows the agent. Others ignore it. */
export const extraCapabilities: Fields = Qwen.extraCapabilities

/** Whether a notification comes only because Torpor asked for it. `asked` is the client's own `_meta`. */
export const isPrivate = (method: string, params: Fields, asked: Fields): boolean =>
  [...profiles.values()].some((profile) => profile.isPrivate?.(method, params, asked))

/** The parts of an adapter that need no running agent. */
export const checks = (profile: Profile): Pick<Adapter, "identify" | "checkHistory" | "accept"> => ({
  identify: profile.identify ?? Identity.of(),
  checkHistory: profile.historyFiles && Recovery.check(profile),
  accept: Recovery.accept(profile),
})
