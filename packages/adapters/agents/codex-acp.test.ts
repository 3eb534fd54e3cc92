import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { replyText } from "@torpor/core/model/Event"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as MockModel from "../src/testing/MockModel.ts"
import { kinds, tool } from "./acp-fixture.ts"
import { bins } from "./support.ts"

const codex = (options: Partial<LiveHost.Options> = {}) => LiveHost.make({ agent: "codex-acp", bins, ...options })

describe("codex-acp", () => {
  it.live("cannot write after a wake if it was read-only before", () =>
    Effect.gen(function* () {
      const { host, start, sandbox } = yield* codex()
      const chat = yield* start()
      yield* chat.ask("run: touch before")
      yield* host.set({ thread: chat.thread, settings: { permissionMode: "read-only" } })
      yield* chat.unload

      yield* chat.ask("run: touch after", { approve: "none" })

      expect(["before", "after"].map((name) => existsSync(join(sandbox.cwd, name)))).toEqual([true, false])
    }),
  )

  it.live("gets its model back before the next message, so that it compacts nothing", () =>
    Effect.gen(function* () {
      const { start, model } = yield* codex()
      const chat = yield* start({ settings: { model: "gpt-5.6-luna" } })
      yield* chat.ask("first")
      yield* chat.unload

      expect(yield* chat.ask("second")).toBe("You said: second")
      expect(yield* model.asked("second")).toMatchObject({ model: "gpt-5.6-luna", assistantTexts: ["You said: first"] })
    }),
  )

  it.live("stays for a subagent in its background list, whose words are not the thread's", () =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<MockModel.Reply>()
      const script: MockModel.Script = (_) => (_.prompt === "errand" ? Deferred.await(reply) : MockModel.steered(_))
      const { start, model } = yield* codex({ script })
      const chat = yield* start()
      yield* chat.ask(tool("multi_agent_v1.spawn_agent", { message: "errand" }))
      yield* model.asked("errand")
      expect(kinds(yield* chat.until(({ blockers }) => blockers.length < 2))).toEqual(["subagent"])

      yield* Deferred.succeed(reply, { text: "From the subagent." })
      yield* chat.unload
      expect((yield* chat.events).map(replyText).join("")).not.toContain("From the subagent.")
    }),
  )

  it.live("unloads although a later model has started its script runner", () =>
    Effect.gen(function* () {
      const { start, pids } = yield* codex()
      const chat = yield* start({ settings: { model: "gpt-6.3-astra" } })
      yield* chat.ask(tool("exec", { freeform: "text(1)" }))
      yield* chat.until(({ processes }) => processes.some(({ name }) => name.startsWith("codex-code")))

      yield* chat.unload
      expect(yield* pids).toEqual([])
    }),
  )
})
