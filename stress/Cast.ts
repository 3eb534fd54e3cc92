/** Who is who among a sandbox's processes, by their arguments. It shares no code with the host. */
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { Sandbox } from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"

export type Role = "daemon" | "proxy" | "sleeping proxy" | "wrapper" | "agent" | "codex proxy" | "app-server" | "other"

export interface Member {
  readonly pid: number
  readonly parent: number
  readonly role: Role
  readonly words: string
}

const roles: ReadonlyArray<readonly [Role, RegExp]> = [
  ["daemon", /torpor\.js serve/],
  ["sleeping proxy", /torpor-asleep/],
  ["proxy", /torpor\.js (acp|claude)/],
  ["agent", /--input-format/],
  ["codex proxy", /torpor\.js codex/],
  ["app-server", /codex app-server/],
  ["wrapper", /claude-agent-acp/],
]

const member = (pid: number): Effect.Effect<ReadonlyArray<Member>> =>
  Effect.try(() => {
    const words = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ")
    const parent = Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1])
    return [{ pid, parent, words, role: roles.find(([, pattern]) => pattern.test(words))?.[0] ?? "other" }]
  }).pipe(Effect.orElseSucceed(() => []))

export const of = Effect.fnUntraced(function* (sandbox: Sandbox) {
  const all = (yield* Effect.forEach(yield* Witness.pids(sandbox), member)).flat()
  // Between fork and exec, a child looks like its parent.
  const isFork = ({ parent, words }: Member) => all.some((_) => _.pid === parent && _.words === words)
  return all.map((_): Member => (isFork(_) ? { ..._, role: "other" } : _))
})
