/** What an editor is shown when it loads a thread, and whether that takes an agent. */
import { readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Client } from "../../cli/test/proxyClient.ts"
import { begin, deskOf, type Name, names, reopen } from "./proxy-agents.ts"

const air = { version: 1, capabilities: ["sessionIndex", "sessionRewind", "loadReplayEnd"] }
const AIR = { clientCapabilities: { session: { cursors: {} }, _meta: { jetbrains: { air } } } }

/** Begins a session of two turns, as a client that can rewind. */
const twoTurns = Effect.fnUntraced(function* (editor: Client, cwd: string) {
  yield* editor.initialize(AIR)
  const id = yield* editor.open(cwd)
  for (const text of ["first", "second"]) yield* editor.ask(id, text)
  return id
})

const rewindLastTurn = (agent: Name, editor: Client, sessionId: string) => {
  if (agent === "qwen-code") return editor.request("rewindSession", { sessionId, targetTurnIndex: 1 })
  const { cursorId } = editor.updates("cursor_update").findLast(({ capabilities }) => capabilities.rewind)!
  return editor.request("_session/rewind", { sessionId, cursorId })
}

describe.each(names)("%s behind the proxy", (agent) => {
  it.live("opens its sessions with and without Torpor, from the store unless they went on elsewhere", () =>
    Effect.gen(function* () {
      const { plain, proxy, cwd, view } = yield* deskOf(agent)
      const before = plain()
      const id = yield* begin(before, cwd)
      yield* before.quit

      const importing = proxy()
      expect(yield* reopen(importing, cwd, id)).toBe("You said: first")
      yield* importing.ask(id, "second")
      yield* importing.quit

      const reading = proxy()
      expect(yield* reopen(reading, cwd, id)).toBe("You said: firstYou said: second")
      expect(reading.updates("user_message_chunk").map(({ content }) => content.text)).toEqual(["first", "second"])
      expect(yield* view(id)).toMatchObject({ state: "unloaded", generation: 1 })
      yield* reading.quit

      const elsewhere = plain()
      yield* reopen(elsewhere, cwd, id)
      yield* elsewhere.ask(id, "third")
      yield* elsewhere.quit

      const after = proxy()
      expect(yield* reopen(after, cwd, id)).toBe("You said: firstYou said: secondYou said: third")
      expect(yield* after.ask(id, "recall")).toBe(`Earlier you said: ["first","second","third"]`)
    }),
  )

  it.live("shows the break of a fresh start, and loads a session that has no history yet", () =>
    Effect.gen(function* () {
      const { proxy, cwd, ok } = yield* deskOf(agent)
      const before = proxy()
      const id = yield* begin(before, cwd)
      yield* before.quit
      yield* ok("recover", id, "--fresh")

      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toMatch(/^You said: first\s+Torpor: A new native session/)
      expect(yield* editor.ask(id, "recall")).toBe("Earlier you said: []")
    }),
  )

  it.live("opens from the store, and goes on, in a new window after the proxy was killed", () =>
    Effect.gen(function* () {
      const { proxy, cwd, json, until, noAgentRuns } = yield* deskOf(agent)
      const killed = proxy()
      const id = yield* begin(killed, cwd)
      yield* until(id, ({ state }) => state === "idle")
      killed.child.kill("SIGKILL")
      yield* noAgentRuns

      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toBe("You said: first")
      expect(yield* json("ps")).toMatchObject([{ state: "unloaded", generation: 1 }])
      expect(yield* editor.ask(id, "recall")).toBe(`Earlier you said: ["first"]`)
      expect(yield* json("receipts", id)).toMatchObject([{ reason: "crash", complete: true }])
    }),
  )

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
      yield* resuming.initialize()
      yield* Effect.andThen(resuming.request("session/resume", { sessionId, cwd }), resuming.quit)

      expect(yield* reopen(proxy(), cwd, sessionId)).toBe("You said: first")
    }),
  )

  it.live("opens from the store a thread that was only looked at elsewhere", () =>
    Effect.gen(function* () {
      const { plain, proxy, cwd, view } = yield* deskOf(agent)
      const before = proxy()
      const id = yield* begin(before, cwd)
      yield* before.quit
      const elsewhere = plain()
      yield* Effect.andThen(reopen(elsewhere, cwd, id), elsewhere.quit)

      expect(yield* reopen(proxy(), cwd, id)).toBe("You said: first")
      expect(yield* view(id)).toMatchObject({ state: "unloaded", generation: 1 })
    }),
  )
})

describe.each(["claude-acp", "codex-acp"] as const)("%s behind the proxy", (agent) => {
  it.live("opens from the store a thread that was archived, brought back and renamed", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, json, view } = yield* deskOf(agent)
      const editor = proxy()
      const sessionId = yield* twoTurns(editor, cwd)

      yield* editor.request("_session/archive", { sessionId })
      yield* unload(sessionId)
      expect(yield* json("receipts", sessionId)).toMatchObject([{ reason: "manual", complete: true }])
      yield* editor.request("_session/unarchive", { sessionId })
      yield* editor.request("_session/rename", { sessionId, title: "Renamed" })
      yield* editor.quit

      const next = proxy()
      expect(yield* reopen(next, cwd, sessionId)).toBe("You said: firstYou said: second")
      expect(next.updates("session_info_update").filter(({ title }) => title && title !== "Renamed")).toEqual([])
      expect(yield* view(sessionId)).toMatchObject({ state: "unloaded", generation: 1 })
      expect(yield* next.ask(sessionId, "recall")).toBe(`Earlier you said: ["first","second"]`)
    }),
  )
})

// Codex refuses a second writer.
describe.each(["claude-acp", "qwen-code"] as const)("%s behind the proxy", (agent) => {
  it.live.each([[[]], [["second"]]])("shows what was said elsewhere while it was loaded, before %j", (later) =>
    Effect.gen(function* () {
      const { plain, proxy, cwd, until } = yield* deskOf(agent)
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* until(id, ({ state }) => state === "idle")
      const elsewhere = plain()
      yield* reopen(elsewhere, cwd, id)
      yield* Effect.andThen(elsewhere.ask(id, "outside"), elsewhere.quit)
      for (const text of later.flat()) yield* editor.ask(id, text)
      yield* editor.quit

      expect(yield* reopen(proxy(), cwd, id)).toBe(yield* reopen(plain(), cwd, id))
    }),
  )
})
