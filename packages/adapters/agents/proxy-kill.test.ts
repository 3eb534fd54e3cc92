/** Editors quit with SIGKILL: Zed sends it to the whole process group, and CodeCompanion to the one process. */
import { existsSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { prompt } from "../../cli/test/proxyClient.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import { begin, deskOf, names, reopen } from "./proxy-agents.ts"

const WORK = "run: until [ -e go ]; do echo >> rounds; sleep 0.1; done; touch finished"

describe("an editor's SIGKILL", () => {
  // The other agents' commands end with them, with or without Torpor.
  it.live.each([
    ["plain", "group"],
    ["proxy", "group"],
    ["plain", "process"],
    ["proxy", "process"],
  ] as const)("lets Claude's running command finish: %s, with the signal to its %s", ([through, target]) =>
    Effect.gen(function* () {
      const desk = yield* deskOf("claude-acp", { mcp: true })
      const file = (name: string) => join(desk.cwd, name)
      const rounds = Effect.sync(() => statSync(file("rounds"), { throwIfNoEntry: false })?.size ?? 0)
      const editor = desk[through]()
      const id = yield* begin(editor, desk.cwd)
      editor.send({ id: "last", method: "session/prompt", params: prompt(id, WORK) })
      const before = yield* eventually(rounds, (count) => count > 0)

      process.kill(editor.child.pid! * (target === "group" ? -1 : 1), "SIGKILL")

      // An agent that ends the command does so at once, and the rounds then stop.
      yield* eventually(rounds, (count) => count > before + 10)
      writeFileSync(file("go"), "")
      yield* desk.noAgentRuns
      expect(existsSync(file("finished"))).toBe(true)
    }),
  )

  describe.each(names)("leaves a thread of %s that opens again", (agent) => {
    // Killed in a turn, Qwen Code waits a minute before the next one, with or without Torpor.
    it.live.each(["just after a reply", ...(agent === "qwen-code" ? [] : ["in a turn"])])("%s", (when) =>
      Effect.gen(function* () {
        const { proxy, cwd, model, until, ok } = yield* deskOf(agent, { mcp: true })
        const killed = proxy()
        const id = yield* begin(killed, cwd)
        yield* killed.ask(id, "second")
        if (when === "in a turn") {
          killed.send({ id: "last", method: "session/prompt", params: prompt(id, "wait: 600000") })
          yield* model.asked("wait: 600000")
        }

        process.kill(-killed.child.pid!, "SIGKILL")

        yield* until(id, ({ state }) => state === "unloaded")
        const editor = proxy()
        expect(yield* reopen(editor, cwd, id)).toContain("You said: first")
        expect(yield* editor.ask(id, "recall")).toContain("first")
        expect(yield* ok("read", id)).not.toContain("quarantined")
      }),
    )
  })
})
