/** The twin test can fail: each adapter here is the real one with a fix taken out. */
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Adapter, Launch, Signal } from "@torpor/core/adapter/Adapter"
import type { Env } from "@torpor/core/model/Thread"
import * as ClaudeCode from "../src/dialects/stream-json/ClaudeCode.ts"
import * as Twins from "../src/testing/twin/Twins.ts"
import { subjects } from "../test/subjects.ts"

const subject = { ...subjects["claude-code"], bins: [join(import.meta.dirname, "../../../node_modules/.bin")] }

const changing = (change: (launch: Launch) => Partial<Launch>): Adapter => {
  const real = ClaudeCode.make({ name: "claude-code", command: ["claude"], proven: true })
  return { ...real, launch: (launch) => real.launch({ ...launch, ...change(launch) }) }
}

const withoutSignal = (tag: Signal["_tag"]) => () =>
  changing(({ emit }) => ({ emit: (signal) => (signal._tag === tag ? undefined : emit(signal)) }))

const withFirstEnvironment = () => {
  let first: Env | undefined
  return changing(({ env }) => ({ env: (first ??= env) }))
}

const withoutModeBeforePlan = () => changing(({ session }) => ({ session: { ...session, previousMode: undefined } }))

const withNeedlessNotice = () =>
  changing(({ emit }) => ({
    emit: (signal) => {
      if (signal._tag === "TurnEnded") emit({ _tag: "UsedServer", name: "quick" })
      emit(signal)
    },
  }))

describe("the twin test fails an adapter that", () => {
  it.live.each([
    ["ignores the sender's environment", withFirstEnvironment, "change of shell", "staging"],
    ["does not say which MCP servers were used", withoutSignal("UsedServer"), "stateful server", "not told about"],
    [
      "lets an unload end an MCP tool's build",
      withoutSignal("UsedServer"),
      "server's child",
      "loaded: file build.done",
    ],
    ["does not say which files the model has seen", withoutSignal("SawFile"), "files", "not told about notes.txt"],
    ["forgets the mode from before plan mode", withoutModeBeforePlan, "plan", "settings.permissionMode: default"],
    ["forgets what was allowed with always", withoutSignal("Allowed"), "always", "woken:  asked.title"],
    ["has the model told when there is nothing to tell", withNeedlessNotice, "rules", "nothing to tell"],
  ] as const)("%s", ([, agent, scene, complaint]) =>
    Effect.gen(function* () {
      const exit = yield* Effect.exit(Twins.play({ ...subject, agent }, Twins.scene(subject, scene)))
      expect(Exit.isFailure(exit) && Cause.squash(exit.cause)).toMatchObject({
        name: "AssertionError",
        message: expect.stringContaining(complaint),
      })
    }),
  )
})
