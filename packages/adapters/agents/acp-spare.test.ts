import { appendFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { desk } from "../../cli/test/proxyDesk.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { bins } from "./support.ts"

const agents = [
  { agent: "qwen-code", command: ["qwen", "--acp"], config: ".qwen/settings.json", instructions: "QWEN.md" },
  { agent: "claude-acp", command: ["claude-agent-acp"], config: ".claude/settings.json", instructions: "CLAUDE.md" },
  { agent: "codex-acp", command: ["codex-acp"], config: ".codex/config.toml", instructions: "AGENTS.md" },
] as const

describe.each(agents)("a spare of $agent", ({ agent, command, config, instructions }) => {
  /** One turn and an unload. Instructions appear while the thread is unloaded. */
  const unloaded = Effect.fnUntraced(function* (spares: number) {
    const live = yield* LiveHost.make({ agent, bins, config: { executionConnections: { spares } } })
    const chat = yield* live.start()
    yield* chat.ask("first")
    yield* chat.unload
    const parked = Effect.map(live.host.list({}), ({ hosts }) => hosts[0].spares.flatMap(({ pids }) => pids))
    const [spare] = yield* LiveHost.eventually(parked, ({ length }) => length === spares)
    writeFileSync(join(live.sandbox.cwd, instructions), "Always mention herons.")
    return { ...live, chat, spare }
  })

  const wake = Effect.fnUntraced(function* (spares: number) {
    const { chat, model, spare, sandbox } = yield* unloaded(spares)
    yield* chat.ask("second")
    const { body, userTexts, assistantTexts, tools, ...request } = yield* model.asked("second")
    const seen = JSON.stringify({ userTexts, assistantTexts, tools, model: request.model, effort: request.effort })
    const knowsInstructions = JSON.stringify(body).includes("Always mention herons.")
    return {
      spare,
      pids: (yield* chat.view).pids,
      request: { seen: seen.replaceAll(sandbox.cwd, ""), knowsInstructions },
    }
  }, Effect.scoped)

  it.live("is bound at the next wake, and sends the model what a cold wake sends", () =>
    Effect.gen(function* () {
      const [cold, warm] = [yield* wake(0), yield* wake(1)]
      expect(warm.pids).toContain(warm.spare)
      expect(warm.request).toEqual(cold.request)
    }),
  )

  it.live("is passed over once the agent's config has changed", () =>
    Effect.gen(function* () {
      const { chat, spare, sandbox } = yield* unloaded(1)
      appendFileSync(join(sandbox.home, config), "\n")
      expect(yield* chat.ask("recall")).toContain("first")
      expect((yield* chat.view).pids).not.toContain(spare)
    }),
  )

  it.live("waits behind the proxy, serves the next prompt, and goes when it is out of date", () =>
    Effect.gen(function* () {
      const made = yield* desk(command, { agent, bins, config: { executionConnections: { spares: 1 } } })
      const editor = made.proxy()
      yield* editor.initialize()
      const id = yield* editor.open(made.cwd)
      yield* editor.ask(id, "first")
      const nextSpare = Effect.gen(function* () {
        yield* made.unload(id)
        yield* LiveHost.eventually(made.ok("ps"), (table) => table.includes("spare"))
        return Math.min(...(yield* made.agentPids))
      })

      const used = yield* nextSpare
      expect(yield* made.view(id)).toMatchObject({ state: "unloaded", pids: [] })
      yield* editor.ask(id, "second")
      expect(yield* made.agentPids).toContain(used)

      const stale = yield* nextSpare
      appendFileSync(join(made.sandbox.home, config), "\n")
      yield* editor.ask(id, "third")
      expect(yield* made.agentPids).not.toContain(stale)
      expect((yield* made.model.asked("third")).userTexts.join()).toContain("first")
    }),
  )
})
