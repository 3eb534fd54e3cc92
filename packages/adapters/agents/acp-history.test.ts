import { readFileSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { finish, historyFile, kinds, ownTurns, UNTIL_FINISH } from "./acp-fixture.ts"
import { bins } from "./support.ts"

describe.each(["claude-acp", "codex-acp", "qwen-code", "gemini"])("%s", (agent) => {
  it.live("is refused when its history has lost the last turn, and resumes once that is back", () =>
    Effect.gen(function* () {
      const config = { agents: { gemini: { idleEvidence: "processes" as const } } }
      const { start, sandbox, model } = yield* LiveHost.make({ agent, bins, config })
      const chat = yield* start()
      yield* chat.ask("first")
      const file = historyFile(sandbox.home, (yield* chat.view).nativeSessionId!)
      const shorter = readFileSync(file)
      yield* chat.ask("second")
      yield* chat.unload
      const whole = readFileSync(file)

      writeFileSync(file, shorter)
      expect((yield* Effect.flip(chat.ask("refused"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })
      expect(yield* model.runs("refused")).toBe(0)

      writeFileSync(file, whole)
      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first","second"]`)
    }),
  )

  it.live("goes on with a shorter history once the user accepts that, and says so", () =>
    Effect.gen(function* () {
      const config = { agents: { gemini: { idleEvidence: "processes" as const } } }
      const { host, start, sandbox } = yield* LiveHost.make({ agent, bins, config })
      const chat = yield* start()
      yield* chat.ask("first")
      yield* chat.unload
      const file = historyFile(sandbox.home, (yield* chat.view).nativeSessionId!)
      const shorter = readFileSync(file)
      yield* chat.ask("second")
      yield* chat.unload
      writeFileSync(file, shorter)

      yield* host.recover({ thread: chat.thread, accept: true })

      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["first"]`)
      expect(JSON.stringify(yield* chat.events)).toContain("goes on with a shorter history")
    }),
  )

  it.live("resumes after its history was compacted", () =>
    Effect.gen(function* () {
      const config = { agents: { gemini: { idleEvidence: "processes" as const } } }
      const chat = yield* (yield* LiveHost.make({ agent, bins, config })).start()
      yield* chat.ask("first")
      yield* chat.ask("second")
      yield* Effect.ignore(chat.ask(agent === "qwen-code" || agent === "gemini" ? "/compress" : "/compact"))
      yield* chat.unload

      expect(yield* chat.ask("third")).toMatch(/third$/)
    }),
  )
})

describe.each(["claude-acp", "qwen-code"])("%s", (agent) => {
  it.live("has the turn that follows a background shell recorded before it is unloaded", () =>
    Effect.gen(function* () {
      const idleUnload = { mode: "enforce", idleTimeoutMs: 500 } as const
      const { start, sandbox } = yield* LiveHost.make({ agent, bins, config: { executionConnections: { idleUnload } } })
      const chat = yield* start()
      yield* chat.ask(`background: ${UNTIL_FINISH}`, { approve: "all" })
      expect(kinds(yield* chat.view)).toContain("background-task")

      finish(sandbox.cwd)
      yield* chat.until(({ state }) => state === "unloaded")

      expect(ownTurns(yield* chat.events)).toHaveLength(1)
    }),
  )
})
