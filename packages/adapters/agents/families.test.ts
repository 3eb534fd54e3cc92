/** One conversation that passes from the plain agent to `send`, to an editor, and back. */
import { randomUUID } from "node:crypto"
import { readdirSync, rmSync } from "node:fs"
import { join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { deskOf, reopen } from "./proxy-agents.ts"
import { bins } from "./support.ts"

const withClaude = { bins: [...bins, resolve("node_modules/.bin")] }

const families = [
  {
    agent: "claude-code",
    wrapper: "claude-acp",
    plain: ["claude", "-p", "--output-format", "json", "first"],
    sessionId: /"session_id":"([\da-f-]+)"/,
    mode: "plan",
  },
  {
    agent: "codex",
    wrapper: "codex-acp",
    plain: ["codex", "exec", "--json", "--skip-git-repo-check", "first"],
    sessionId: /"thread_id":"([\da-f-]+)"/,
    mode: "read-only",
  },
] as const

describe.each(families)("a conversation of $agent", ({ agent, wrapper, plain, sessionId, mode }) => {
  it.live("is adopted, and stays one thread in its mode from `send` to an editor and back", () =>
    Effect.gen(function* () {
      const { launch, ok, fails, proxy, cwd, model, json, sandbox } = yield* deskOf(wrapper, withClaude)
      const id = sessionId.exec((yield* launch(plain, { input: "" }).ended).stdout)![1]
      const ps = json("ps")

      expect(yield* ok("adopt", id, "-t", "api")).toContain(`of ${agent}, in ${cwd}`)
      expect(yield* fails(2, ["adopt", id])).toContain(`thread "api" already`)
      yield* ok("send", "-t", "api", "--permission-mode", mode, "second")
      const editor = proxy()
      expect(yield* reopen(editor, cwd, id)).toMatch(/first.*second/s)
      yield* editor.ask(id, "third")
      expect(yield* ps).toMatchObject([{ name: "api", agent: wrapper, accepted: { permissionMode: mode } }])
      yield* ok("send", "-t", "api", "--agent", agent, "fourth")
      expect(yield* ps).toMatchObject([{ name: "api", agent, accepted: { permissionMode: mode } }])
      yield* editor.ask(id, "fifth")

      expect((yield* model.asked("fifth")).userTexts.join()).toMatch(/first.*second.*third.*fourth.*fifth/s)
      expect(yield* ok("read", "api")).toMatch(/second.*third.*fourth.*fifth/s)

      yield* editor.quit
      const files = readdirSync(sandbox.home, { recursive: true, encoding: "utf8" })
      for (const file of files.filter((_) => _.endsWith(`${id}.jsonl`))) rmSync(join(sandbox.home, file))
      expect(yield* fails(4, ["send", "-t", "api", "lost"])).toContain("--fresh")
    }),
  )
})

it.live("`adopt` and `open` say what is wrong with what they are given", () =>
  Effect.gen(function* () {
    const { ok, fails } = yield* deskOf("claude-acp", withClaude)
    yield* ok("send", "-t", "api", "first")

    expect(yield* fails(2, ["adopt", "../etc"])).toContain("is no session id")
    expect(yield* fails(2, ["adopt", randomUUID()])).toContain("There is no session")
    expect(yield* fails(3, ["open", "nobody"])).toContain("no thread")
    expect(yield* fails(2, ["open", "api"])).toContain("needs a terminal")
  }),
)
