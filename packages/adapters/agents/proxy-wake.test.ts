/** An editor's thread does the same whether or not it was unloaded. */
import { existsSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { desk } from "../../cli/test/proxyDesk.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import { tool, UNTIL_FINISH } from "./acp-fixture.ts"
import { begin, deskOf, reopen, wrapped } from "./proxy-agents.ts"
import { askInV2, RESUME, V2 } from "./proxy-history-fixture.ts"
import { bins } from "./support.ts"

const NOTICE = "Your tools were restarted"

describe("the notice after a wake", () => {
  it.live("reaches the model, and is left out of Qwen Code's replay", () =>
    Effect.gen(function* () {
      const { proxy, plain, cwd, unload, model } = yield* deskOf("qwen-code")
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* editor.ask(id, tool("write_file", { file_path: join(cwd, "note"), content: "x" }))
      yield* unload(id)
      yield* editor.ask(id, "after")
      expect((yield* model.asked("after")).body).toContain(NOTICE)

      yield* editor.request("session/load", { sessionId: id, cwd, mcpServers: [] })
      expect(editor.updates("user_message_chunk").at(-1)?.content.text).toBe("after")
      expect(editor.lines.join()).not.toContain(NOTICE)

      yield* editor.quit
      const control = plain()
      yield* reopen(control, cwd, id)
      expect(control.lines.join()).toContain(NOTICE)
    }),
  )

  it.live("is left out of the echo and the replay of version 2", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, model } = yield* deskOf("codex-acp", { mcp: true })
      const editor = proxy()
      yield* editor.initialize(V2)
      const sessionId = yield* editor.open(cwd)
      yield* askInV2(editor, sessionId, 'mcp: tiny echo {"text":"a"}')
      yield* unload(sessionId)
      yield* askInV2(editor, sessionId, "after")
      expect((yield* model.asked("after")).body).toContain(NOTICE)

      const replay = editor.request(RESUME[0], { sessionId, cwd, ...RESUME[1] })
      yield* Effect.all([replay, unload(sessionId), replay])

      const echoes = editor.lines.filter((line) => line.includes('"user_message') && line.includes('"after"'))
      expect(echoes).toHaveLength(3)
      expect(editor.lines.join()).not.toContain(NOTICE)
    }),
  )
})

describe.each(["claude-acp", "qwen-code"] as const)("%s behind the proxy", (agent) => {
  it.live("keeps the turns that the plain agent adds while it is loaded", () =>
    Effect.gen(function* () {
      const { proxy, plain, cwd, json } = yield* deskOf(agent)
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      const neighbour = yield* editor.open(cwd)
      yield* editor.ask(neighbour, "hello")
      const addTurn = Effect.fnUntraced(function* (text: string) {
        const elsewhere = plain()
        yield* reopen(elsewhere, cwd, sessionId)
        yield* elsewhere.ask(sessionId, text)
        yield* elsewhere.quit
      })

      yield* addTurn("second")
      expect(yield* editor.ask(sessionId, "recall")).toBe(`Earlier you said: ["first","second"]`)
      expect(yield* json("receipts", sessionId)).toMatchObject([{ reason: "stale", complete: true }])

      yield* addTurn("third")
      yield* editor.request("session/set_mode", { sessionId, modeId: wrapped[agent].choices.mode })
      expect(yield* editor.ask(sessionId, "recall")).toBe(`Earlier you said: ["first","second","recall","third"]`)
      expect(yield* editor.ask(neighbour, "recall")).toBe(`Earlier you said: ["hello"]`)
    }),
  )
})

describe("a load that comes between the agent's exit and the receipt", () => {
  it.live("is answered from the store", () =>
    Effect.gen(function* () {
      const command = ["sh", "-c", `qwen --acp; touch exited; ${UNTIL_FINISH.replace("0.2", "0.02")}`]
      const { proxy, cwd, start, view } = yield* desk(command, { agent: "qwen-code", bins })
      const editor = proxy()
      const sessionId = yield* begin(editor, cwd)
      const unloading = start(["unload", sessionId])
      yield* eventually(
        Effect.sync(() => existsSync(join(cwd, "exited"))),
        Boolean,
      )

      const from = editor.frames.length
      const loaded = editor.begin("session/load", { sessionId, cwd, mcpServers: [] })
      // The complaint about the next line shows that the proxy has read the request.
      editor.child.stdin.write("nonsense\n")
      yield* eventually(Effect.succeed(editor.frames), (frames) => frames.slice(from).some(({ error }) => error))
      writeFileSync(join(cwd, "finish"), "")
      yield* Effect.all([loaded, unloading.ended])

      expect(editor.said(from)).toBe("You said: first")
      expect(yield* view(sessionId)).toMatchObject({ state: "unloaded", generation: 1 })
    }),
  )
})
