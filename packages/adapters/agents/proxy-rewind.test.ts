/** Threads whose own record cannot show the conversation, so that an editor's load goes to the agent. */
import { readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { prompt } from "../../cli/test/proxyClient.ts"
import { begin, deskOf, names, reopen, wrapped } from "./proxy-agents.ts"
import { AIR, drawn, fromStore, rewindLastTurn, twoTurns } from "./proxy-history-fixture.ts"

describe.each(names)("%s behind the proxy", (agent) => {
  it.live("finds the turn that follows a rewind on disk", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json, unload } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* twoTurns(editor, cwd)
      yield* rewindLastTurn(agent, editor, id)
      yield* editor.ask(id, "third")

      yield* unload(id)

      const [{ evidence }] = yield* json("receipts", id)
      expect(readFileSync(evidence.persistence.replace("the last turn is in ", ""), "utf8")).toContain(
        "You said: third",
      )
      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first","third"]`)
    }),
  )

  it.live.each(["an unload", "the editor's exit", "a close"])("opens a rewound thread after %s", (end) =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const editor = desk.proxy()
      const sessionId = yield* twoTurns(editor, desk.cwd)
      yield* rewindLastTurn(agent, editor, sessionId)
      yield* editor.ask(sessionId, "third")
      const from = editor.frames.length

      if (end === "an unload") yield* Effect.andThen(desk.unload(sessionId), editor.ask(sessionId, "fourth"))
      if (end === "a close" && agent !== "qwen-code") yield* editor.request("session/close", { sessionId })
      yield* editor.quit

      const later = end === "an unload" ? "You said: fourth" : ""
      expect([editor.said(from), editor.updates("user_message_chunk", from)]).toEqual([later, []])
      expect(yield* reopen(desk.proxy(), desk.cwd, sessionId, AIR)).toBe(`You said: firstYou said: third${later}`)
    }),
  )

  it.live("shows a rewind that was made elsewhere, also after a wake", () =>
    Effect.gen(function* () {
      const { plain, proxy, cwd } = yield* deskOf(agent)
      const before = proxy()
      const sessionId = yield* twoTurns(before, cwd)
      yield* before.quit
      const elsewhere = plain()
      yield* reopen(elsewhere, cwd, sessionId, AIR)
      yield* Effect.andThen(rewindLastTurn(agent, elsewhere, sessionId), elsewhere.quit)

      const resuming = proxy()
      yield* resuming.initialize(AIR)
      yield* Effect.andThen(resuming.request("session/resume", { sessionId, cwd }), resuming.quit)

      expect(yield* reopen(proxy(), cwd, sessionId, AIR)).toBe("You said: first")
    }),
  )
})

describe.each(["claude-acp", "codex-acp"] as const)("%s behind the proxy", (agent) => {
  it.live("opens a fork, with the cursors that the fork has", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const { cwd } = desk
      const editor = desk.proxy()
      const id = yield* twoTurns(editor, cwd)
      yield* editor.ask(id, "third")
      const { cursorId } = editor.updates("cursor_update").findLast(({ capabilities }) => capabilities.rewind)!
      const { sessionId } = yield* editor.request("session/fork", { sessionId: id, cwd, mcpServers: [], cursorId })
      yield* Effect.all([desk.unload(sessionId), editor.quit])

      const next = desk.proxy()

      expect(yield* reopen(next, cwd, sessionId, AIR)).toBe("You said: firstYou said: second")
      const ends = next.updates("session_info_update").filter(({ _meta }) => _meta?.jetbrains?.air.loadReplayEnd)
      expect(ends).toHaveLength(agent === "claude-acp" ? 1 : 0)
      yield* rewindLastTurn(agent, next, sessionId)
      expect(yield* next.ask(sessionId, "recall")).toBe(`Earlier you said: ["first"]`)
    }),
  )

  it.live("gives the first prompt after a wake a cursor to rewind to", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* twoTurns(editor, cwd)
      const { messageId } = editor.updates("agent_message_chunk").at(-1)!
      yield* unload(id)
      const from = editor.frames.length

      expect(yield* editor.ask(id, "third")).toBe("You said: third")

      expect(editor.updates("cursor_update", from)[0]).toMatchObject({
        capabilities: { rewind: {} },
        anchor: { messageId },
      })
    }),
  )

  it.live("leaves the load to the agent for an editor with other capabilities", () =>
    Effect.gen(function* () {
      const desk = yield* deskOf(agent)
      const before = desk.proxy()
      const id = yield* begin(before, desk.cwd)
      yield* before.quit

      const editor = desk.proxy()
      yield* Effect.all([reopen(editor, desk.cwd, id, AIR), editor.quit])

      expect(editor.updates("cursor_update")).not.toEqual([])
      const next = desk.proxy()
      yield* reopen(next, desk.cwd, id, AIR)
      expect(drawn(next)).toEqual(drawn(editor))
    }),
  )

  it.live("keeps a narrower mode that is set just before the close of a rewound thread", () =>
    Effect.gen(function* () {
      const { proxy, cwd, view } = yield* deskOf(agent)
      const { asking, choices } = wrapped[agent]
      const editor = proxy()
      const sessionId = yield* twoTurns(editor, cwd)
      yield* editor.request("session/set_mode", { sessionId, modeId: choices.mode })
      yield* rewindLastTurn(agent, editor, sessionId)

      const narrowing = editor.begin("session/set_mode", { sessionId, modeId: asking })
      const [{ error }] = yield* Effect.all([narrowing, editor.begin("session/close", { sessionId }), editor.quit])

      expect((yield* view(sessionId)).accepted.permissionMode).toBe(error ? choices.mode : asking)
    }),
  )
})

it.live("shows no prompt that claude-acp refused", () =>
  Effect.gen(function* () {
    const desk = yield* deskOf("claude-acp")
    const editor = desk.proxy()
    const id = yield* begin(editor, desk.cwd)
    expect(yield* editor.call("session/prompt", prompt(id, "/clear"))).toHaveProperty("error")
    yield* editor.quit

    const next = desk.proxy()
    yield* reopen(next, desk.cwd, id)
    expect(next.updates("user_message_chunk")).toMatchObject([{ content: { text: "first" } }])
  }),
)

it.live("shows no rewound turn after Qwen Code's /clear", () =>
  Effect.gen(function* () {
    const desk = yield* deskOf("qwen-code")
    const editor = desk.proxy()
    const id = yield* twoTurns(editor, desk.cwd)
    yield* Effect.all([rewindLastTurn("qwen-code", editor, id), editor.ask(id, "/clear"), editor.quit])

    expect((yield* fromStore(desk, id, {}, AIR)).said()).toBe("")
  }),
)
