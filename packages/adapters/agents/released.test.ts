/** The threads of a store that release 4080257 wrote go on, under today's code and on today's agents. */
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Site from "../../cli/test/released/Site.ts"
import { TORPOR } from "../../cli/test/Terminal.ts"
import { bins } from "./support.ts"

const restore = Site.restore(TORPOR, [...bins, resolve("node_modules/.bin")])

describe.runIf(process.platform === "linux")("a store of format 1", () => {
  it.live.each(["codex", "qwen-code", "claude-acp", "codex-acp", "gemini", "opencode"])(
    "goes on with a thread of %s",
    (agent) =>
      Effect.gen(function* () {
        const { ok, json, model, threads } = yield* restore

        expect(yield* ok("send", "-t", agent, "next")).toContain("You said: next")
        expect((yield* model.asked("next")).userTexts).toContain(`first words to ${agent}`)
        expect((yield* json("why", agent)).nativeSessionId).toBe(threads[agent]!.view.nativeSessionId)
      }),
  )

  it.live("keeps the command that Codex was always allowed, and no other", () =>
    Effect.gen(function* () {
      const { ok, cwd } = yield* restore
      for (const name of ["allowed", "other"])
        yield* ok("send", "-t", "codex", "--approve", "none", `run: touch ${name}`)

      expect(["allowed", "other"].filter((name) => existsSync(join(cwd, name)))).toEqual(["allowed"])
    }),
  )

  it.live("shows an editor its thread, and goes on with it", () =>
    Effect.gen(function* () {
      const { editor, editorId, cwd, model } = yield* restore
      const window = editor("claude-acp")
      yield* window.initialize()
      yield* window.request("session/load", { sessionId: editorId, cwd, mcpServers: [] })

      expect(window.said()).toBe("You said: first words from the editor")
      expect(yield* window.ask(editorId, "next")).toBe("You said: next")
      expect((yield* model.asked("next")).userTexts).toContain("first words from the editor")
    }),
  )
})
