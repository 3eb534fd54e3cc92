import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { prompt } from "./proxyClient.ts"
import { small } from "./smallAgent.ts"

/** Two windows that both show one thread. The left one has it loaded. */
const twoWindows = Effect.gen(function* () {
  const made = yield* small()
  const { editor: left, id } = yield* made.opened()
  const right = made.proxy()
  yield* right.initialize()
  const load = (editor: typeof left, cwd = made.cwd) =>
    editor.call("session/load", { sessionId: id, cwd, mcpServers: [] })
  return { ...made, left, right, id, load }
})

describe("a thread that is open in several places", () => {
  it.live("is shown in a second window without being taken from the first", () =>
    Effect.gen(function* () {
      const { left, right, id, load, view } = yield* twoWindows

      yield* load(right)

      expect(right.said()).toBe("Heard first")
      expect(yield* view(id)).toMatchObject({ state: "idle", hostPid: left.child.pid, generation: 1 })
    }),
  )

  it.live("goes on in a second window, in a terminal and in the first window again", () =>
    Effect.gen(function* () {
      const { left, right, id, load, ok, json, view } = yield* twoWindows
      yield* load(right)

      expect(yield* right.ask(id, "second")).toBe("Heard second")
      expect(yield* ok("send", "-t", id, "third")).toContain("Heard third")
      expect(yield* left.ask(id, "fourth")).toBe("Heard fourth")

      expect(yield* view(id)).toMatchObject({ hostPid: left.child.pid, generation: 4 })
      expect(yield* json("receipts", id)).toMatchObject([{ complete: true }, { complete: true }, { complete: true }])
      expect(yield* ok("read", id)).toMatch(/Heard first.*Heard second.*Heard third.*Heard fourth/s)
    }),
  )

  it.live("is refused only while a blocker keeps it loaded, and the refused prompt never runs", () =>
    Effect.gen(function* () {
      const { left, right, id, load, until, heard } = yield* twoWindows
      const turn = left.begin("session/prompt", prompt(id, "wait"))
      yield* until(id, ({ state }) => state === "busy")
      expect(yield* load(right)).toHaveProperty("result")

      const { error } = yield* right.call("session/prompt", prompt(id, "refused"))

      expect(error.message).toContain("a turn is running")
      left.send({ method: "session/cancel", params: { sessionId: id } })
      yield* turn
      expect(yield* right.ask(id, "second")).toBe("Heard second")
      expect(heard().join()).not.toContain("refused")
    }),
  )

  it.live("moves to the folder of the window that uses it, and its history says so", () =>
    Effect.gen(function* () {
      const { left, right, id, load, view, ok, cwd, inHome } = yield* twoWindows
      const worktree = inHome("worktree")
      mkdirSync(worktree)

      expect(yield* load(right, worktree)).toHaveProperty("result")
      expect((yield* view(id)).cwd).toBe(worktree)
      yield* left.ask(id, "second")

      expect((yield* view(id)).cwd).toBe(cwd)
      expect(yield* ok("read", id)).toContain(`moved from ${cwd} to ${worktree}`)
    }),
  )

  it.live("stays where it is for a link to its folder, and for a folder that does not exist", () =>
    Effect.gen(function* () {
      const { right, id, load, view, cwd, inHome } = yield* twoWindows
      symlinkSync(cwd, inHome("link"))

      expect(yield* load(right, inHome("link"))).toHaveProperty("result")
      expect((yield* load(right, inHome("nowhere"))).error.message).toContain("does not exist")

      expect(yield* view(id)).toMatchObject({ cwd, generation: 1 })
    }),
  )

  it.live("is still its folder's thread after a move that the agent refused", () =>
    Effect.gen(function* () {
      const { proxy, ok, json, inHome, cwd } = yield* small()
      yield* ok("send", "--agent", "small", "first")
      const [{ id, nativeSessionId: sessionId }] = yield* json("ps")
      const editor = proxy()
      yield* editor.initialize()
      mkdirSync(inHome("other"))
      writeFileSync(inHome("logged-out"), "")

      expect(yield* editor.call("session/load", { sessionId, cwd: inHome("other"), mcpServers: [] })).toHaveProperty(
        "error",
      )

      rmSync(inHome("logged-out"))
      yield* ok("send", "--agent", "small", "second")
      expect(yield* json("ps")).toMatchObject([{ id, cwd }])
    }),
  )

  it.live("is deleted from a window that does not show it, but not during a turn in another", () =>
    Effect.gen(function* () {
      const { left, right, id, until, inHome, json } = yield* twoWindows
      const turn = left.begin("session/prompt", prompt(id, "wait"))
      yield* until(id, ({ state }) => state === "busy")

      expect((yield* right.call("session/delete", { sessionId: id })).error.message).toContain("a turn is running")
      expect(existsSync(inHome(id))).toBe(true)

      left.send({ method: "session/cancel", params: { sessionId: id } })
      yield* turn
      yield* right.request("session/delete", { sessionId: id })
      yield* eventually(json("ps"), ({ length }) => length === 0)
    }),
  )

  it.live("does not go on as an empty conversation when another window has deleted it", () =>
    Effect.gen(function* () {
      const { left, right, id, load } = yield* twoWindows
      yield* load(right)
      yield* left.request("session/delete", { sessionId: id })
      // The answer comes before the thread is marked, and the session's next request after.
      yield* left.call("session/status", { sessionId: id })
      process.kill(-left.child.pid!, "SIGKILL")
      yield* left.ended

      expect((yield* right.call("session/prompt", prompt(id, "refused"))).error.message).toContain("was removed")
    }),
  )

  it.live("comes back with its settings when another proxy has removed it as unused", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, json } = yield* small()
      const editor = proxy()
      yield* editor.initialize()
      const id = yield* editor.open(cwd)
      yield* editor.request("session/set_mode", { sessionId: id, modeId: "careful" })
      yield* unload(id)
      yield* proxy().initialize()
      yield* eventually(json("ps"), ({ length }) => length === 0)

      expect(yield* editor.ask(id, "settings")).toContain(`"mode":"careful"`)
    }),
  )

  it.live("can be removed from a terminal, and opened again from the agent's own history", () =>
    Effect.gen(function* () {
      const { left, id, load, ok } = yield* twoWindows
      yield* ok("rm", id)

      expect((yield* left.call("session/prompt", prompt(id, "refused"))).error.message).toContain("was removed")
      yield* load(left)

      expect(yield* left.ask(id, "second")).toBe("Heard second")
    }),
  )
})
