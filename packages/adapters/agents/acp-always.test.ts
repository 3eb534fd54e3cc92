/** What the answer "always" allows an ACP agent, before a wake and after it. */
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Client, Frame, Serve } from "../../cli/test/proxyClient.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import { escalating, tool } from "./acp-fixture.ts"
import { begin, deskOf } from "./proxy-agents.ts"
import { bins } from "./support.ts"

const none = { approve: "none" } as const

/** Sends the message, answers its request with "always", and gives what that was shown to allow. */
const allowAlways = Effect.fnUntraced(function* ({ host }: LiveHost.LiveHost, chat: LiveHost.LiveThread, text: string) {
  const turn = yield* Effect.forkChild(chat.ask(text))
  const { requests } = yield* chat.until(({ requests }) => requests.length > 0)
  yield* host.answer({ thread: chat.thread, answer: { decision: "always" } })
  yield* Fiber.join(turn)
  return requests[0]?.always
})

const asked = (chat: LiveHost.LiveThread) =>
  Effect.map(chat.events, (events) => events.filter(({ type }) => type === "request").length)

describe.each(["claude-acp", "qwen-code"])('"always" in a thread of %s', (agent) => {
  it.live("is shown, holds after a wake for that thread and those commands alone, and can be revoked", () =>
    Effect.gen(function* () {
      const live = yield* LiveHost.make({ agent, bins })
      const [chat, other] = [yield* live.start(), yield* live.start()]
      const scripts = Object.fromEntries(["a", "b", "c", "d"].map((name) => [name, `touch ${name}`]))
      writeFileSync(join(live.sandbox.cwd, "package.json"), JSON.stringify({ scripts }))

      expect(yield* allowAlways(live, chat, "run: npm run a")).toBe("the commands npm run *")
      yield* chat.unload
      yield* chat.ask("run: npm run b", none)
      yield* chat.ask("run: npm run b && touch compound", none)
      yield* other.ask("run: npm run c", none)
      yield* live.host.revoke({ thread: chat.thread })
      yield* chat.ask("run: npm run d", none)

      const ran = ["a", "b", "compound", "c", "d"].filter((name) => existsSync(join(live.sandbox.cwd, name)))
      expect(ran).toEqual(["a", "b"])
    }),
  )

  it.live("for edits is the mode that the agent changes to", () =>
    Effect.gen(function* () {
      const live = yield* LiveHost.make({ agent, bins })
      const chat = yield* live.start()
      const write = (name: string) =>
        tool(agent === "qwen-code" ? "write_file" : "Write", { file_path: join(live.sandbox.cwd, name), content: "x" })

      expect(yield* allowAlways(live, chat, write("a"))).toMatch(/all edits/i)
      yield* chat.unload
      yield* chat.ask(write("b"), none)

      expect([existsSync(join(live.sandbox.cwd, "b")), (yield* chat.view).rules]).toEqual([true, []])
    }),
  )
})

describe('"always" in a thread of codex-acp', () => {
  it.live("holds after a wake, and is not written to the user's own rules", () =>
    Effect.gen(function* () {
      const live = yield* LiveHost.make({ agent: "codex-acp", bins, script: escalating })
      const chat = yield* live.start({ settings: { permissionMode: "read-only" } })

      expect(yield* allowAlways(live, chat, "run: touch a")).toBe("the commands that start with `touch a`")
      yield* chat.unload
      yield* chat.ask("run: touch a", none)
      expect(yield* asked(chat)).toBe(1)

      yield* chat.ask("run: touch a && touch b", none).pipe(Effect.ignore)
      expect(yield* asked(chat)).toBe(2)
      expect(existsSync(join(live.sandbox.home, ".codex/rules"))).toBe(false)
    }),
  )
})

describe('"always" in an editor', () => {
  const always: Serve = ({ params }) => ({
    outcome: { outcome: "selected", optionId: params.options.find((_: Frame) => _.kind === "allow_always").optionId },
  })
  const services = { "session/request_permission": always }
  const asks = ({ frames }: Client) => frames.filter(({ method }) => method === "session/request_permission").length

  it.live("holds after a wake for a tool that Codex was allowed for the session", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload } = yield* deskOf("codex-acp", { mcp: true })
      const editor = proxy(undefined, services)
      const sessionId = yield* begin(editor, cwd)
      yield* editor.request("session/set_mode", { sessionId, modeId: "read-only" })
      yield* editor.ask(sessionId, 'mcp: tiny echo {"text":"a"}')
      yield* unload(sessionId)

      expect(yield* editor.ask(sessionId, 'mcp: tiny echo {"text":"b"}')).toContain("echo: b")
      expect(asks(editor)).toBe(1)
    }),
  )

  it.live("holds after a wake for a folder that Claude Code may read, and not for another of that name", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload, sandbox } = yield* deskOf("claude-acp")
      const editor = proxy(undefined, services)
      const id = yield* begin(editor, cwd)
      const read = (name: string) => {
        const file = join(sandbox.home, name)
        mkdirSync(join(file, ".."), { recursive: true })
        writeFileSync(file, name)
        return editor.ask(id, tool("Read", { file_path: file }))
      }
      yield* read("one/data/a")
      yield* unload(id)

      expect([yield* read("one/data/b"), asks(editor)]).toEqual([expect.stringContaining("one/data/b"), 1])
      yield* read("two/data/a")
      expect(asks(editor)).toBe(2)
    }),
  )

  it.live("leaves a rule that Qwen Code saves to its settings, where the user can take it back", () =>
    Effect.gen(function* () {
      const { proxy, cwd, unload } = yield* deskOf("qwen-code")
      const editor = proxy(undefined, services)
      const id = yield* begin(editor, cwd)
      yield* editor.ask(id, "run: touch a")
      yield* unload(id)
      writeFileSync(join(cwd, ".qwen/settings.json"), "{}")

      yield* editor.ask(id, "run: touch a")
      expect(asks(editor)).toBe(2)
    }),
  )
})
