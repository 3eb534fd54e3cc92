/** The library, on the Windows build of Claude Code. Under Wine that has no shell, so the cases that run commands are left out. */
import assert from "node:assert/strict"
import { test } from "node:test"
import * as Effect from "effect/Effect"
import { Conformance } from "torpor-runtime/testing"
import { BINS } from "./Desk.ts"

const NEEDS_SHELL = /approval waits|command that is denied|background shell|detached process|no event twice/

const cases = Conformance.cases({
  agent: "claude-code",
  bins: [BINS],
  settings: { model: "claude-sonnet-4-6", thinking: "low", permissionMode: "acceptEdits" },
  shownAs: { model: "claude-sonnet-4-6", effort: "low" },
  claims: {
    idleSignal: true,
    backgroundShell: "reported",
    approvals: true,
    verifies: ["model", "thinking", "permissionMode"],
  },
  twinSeeds: [],
}).filter(({ name }) => !NEEDS_SHELL.test(name))

assert.ok(cases.length >= 12)
for (const { name, run } of cases) void test(name, { timeout: 240_000 }, () => Effect.runPromise(run))
