import { existsSync, readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { isBlockedBy } from "../src/testing/conformance/Subject.ts"
import * as Witness from "../src/testing/Witness.ts"
import { codex, mode, requests, tool, updates } from "./codex-fixture.ts"

describe("a turn", () => {
  it.live("streams text and thinking, and takes an image", () =>
    Effect.gen(function* () {
      const { start, model } = yield* codex()
      const chat = yield* start()
      expect(yield* chat.ask("chunks: 3")).toBe("0 1 2 ")
      yield* chat.ask("think: deeply")
      expect(yield* updates(chat, "agent_thought_chunk")).toMatchObject([{ content: { text: "deeply" } }])

      const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
      yield* chat.ask([
        { type: "image", mimeType: "image/png", data },
        { type: "text", text: "look" },
      ])
      expect((yield* model.asked("look")).images).toBe(1)
      expect((yield* Effect.flip(chat.ask([{ type: "video" }]))).message).toContain('"video"')
    }),
  )

  it.live("shows a file change, and makes it only when it is allowed", () =>
    Effect.gen(function* () {
      const { start, inWorkspace } = yield* codex()
      const chat = yield* start(mode("read-only"))
      const patch = tool("apply_patch", { freeform: "*** Begin Patch\n*** Add File: a.txt\n+hi\n*** End Patch" })
      yield* chat.ask(patch, { approve: "none" })
      expect(existsSync(inWorkspace("a.txt"))).toBe(false)
      yield* chat.ask(patch, { approve: "all" })

      expect(readFileSync(inWorkspace("a.txt"), "utf8")).toBe("hi\n")
      expect((yield* requests(chat))[0]?.title).toContain("a.txt")
      expect((yield* updates(chat, "tool_call"))[0]).toMatchObject({
        kind: "edit",
        locations: [{ path: inWorkspace("a.txt") }],
      })
      expect(yield* updates(chat, "tool_call_update")).toMatchObject([{ status: "failed" }, { status: "completed" }])
    }),
  )

  it.live("that fails leaves the thread able to unload and to resume", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* codex()).start()
      expect((yield* Effect.flip(chat.ask("error: 400"))).message).toContain("told to fail with 400")
      yield* chat.unload
      expect(yield* chat.ask("recall")).toContain("error: 400")
    }),
  )

  it.live("is cancelled the moment that it was submitted, and while it waits for an approval", () =>
    Effect.gen(function* () {
      const { host, start } = yield* codex()
      const chat = yield* start(mode("read-only+untrusted"))
      yield* chat.ask("hello")
      yield* host.send({ thread: chat.thread, content: "wait: 600000" })
      yield* host.cancel({ thread: chat.thread })
      yield* chat.until(({ state }) => state === "idle")

      yield* host.send({ thread: chat.thread, content: "run: touch x" })
      yield* chat.until(isBlockedBy("approval"))
      yield* host.cancel({ thread: chat.thread })
      yield* chat.unload
    }),
  )

  it.live("whose agent is killed is not run again", () =>
    Effect.gen(function* () {
      const { start, model } = yield* codex()
      const chat = yield* start()
      const turn = yield* Effect.forkChild(Effect.flip(chat.ask("wait: 600000")))
      yield* model.asked("wait: 600000")
      yield* Witness.kill((yield* chat.view).processes.find(({ role }) => role === "agent")!.pid)

      expect((yield* Fiber.join(turn)).message).toContain("not sent again")
      expect(yield* chat.ask("recall")).toBe(`Earlier you said: ["wait: 600000"]`)
      expect(yield* model.runs("wait: 600000")).toBe(1)
    }),
  )

  it.live("puts a question to the user, and hands back the answer", () =>
    Effect.gen(function* () {
      const { host, start, enable } = yield* codex()
      enable("default_mode_request_user_input = true")
      const chat = yield* start()
      const options = ["Red", "Blue"].map((label) => ({ label, description: label }))
      const questions = [{ id: "colour", header: "Colour", question: "Which colour?", options }]
      const turn = yield* Effect.forkChild(chat.ask(tool("request_user_input", { questions })))

      const view = yield* chat.until(isBlockedBy("question"))
      expect(view.requests).toMatchObject([{ questions: [{ text: "Which colour?", options: ["Red", "Blue"] }] }])
      yield* host.answer({ thread: chat.thread, answer: { decision: "allow", answers: ["Blue"] } })
      expect(yield* Fiber.join(turn)).toContain("Blue")
    }),
  )

  it.live("shows a question that the model does not wait for as part of its reply", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* codex()).start({ settings: { model: "gpt-6.3-astra" } })
      const questions = [{ title: "Which colour?", options: ["Red", "Blue"] }]
      expect(yield* chat.ask(tool("request_user_input_async", { questions }))).toContain("Which colour?")
    }),
  )

  it.live("remembers `always` across a wake, for that command under those permissions", () =>
    Effect.gen(function* () {
      const { host, start } = yield* codex()
      const chat = yield* start(mode("workspace-write+untrusted"))
      const turn = yield* Effect.forkChild(chat.ask("run: touch a"))
      const [asked] = (yield* chat.until(isBlockedBy("approval"))).requests
      expect(asked?.always).toMatch(/touch a.* in the mode workspace-write\+untrusted/)
      yield* host.answer({ thread: chat.thread, answer: { decision: "always" } })
      yield* Fiber.join(turn)
      yield* chat.unload
      expect((yield* chat.view).rules).toMatchObject([{ label: asked?.always }])

      expect(yield* chat.ask("run: touch a", { approve: "none" })).toContain("exited with code 0")
      expect(yield* requests(chat)).toHaveLength(1)
      yield* chat.ask("run: touch b", { approve: "none" })
      yield* chat.ask("run: touch a", { approve: "none", ...mode("danger-full-access+untrusted") })
      expect(yield* requests(chat)).toHaveLength(3)
    }),
  )
})
