/** One thread in several windows, a terminal and another folder, on the real agents. */
import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Client } from "../../cli/test/proxyClient.ts"
import { asleep, EAGER } from "../../cli/test/proxyDesk.ts"
import { begin, deskOf, names, reopen } from "./proxy-agents.ts"

describe.each(names)("%s behind the proxy", (agent) => {
  it.live("goes on from a sleeping window, a second one and a terminal, and each sees all the turns", () =>
    Effect.gen(function* () {
      const { proxy, cwd, ok, model } = yield* deskOf(agent, { mcp: true })
      const [left, right] = [proxy(EAGER), proxy()]
      const id = yield* begin(left, cwd)
      yield* asleep(left)

      expect(yield* reopen(right, cwd, id)).toContain("first")
      yield* right.ask(id, "second")
      yield* ok("send", "-t", id, "third")
      yield* left.ask(id, "fourth")

      const inOrder = /first.*second.*third.*fourth/s
      expect((yield* model.asked("fourth")).userTexts.join()).toMatch(inOrder)
      const from = right.frames.length
      yield* right.request("session/load", { sessionId: id, cwd, mcpServers: [] })
      expect(right.said(from)).toMatch(inOrder)
    }),
  )

  it.live("is opened in a worktree of its folder as the plain agent opens it", () =>
    Effect.gen(function* () {
      const { proxy, plain, cwd, sandbox, model, unload, view } = yield* deskOf(agent)
      const worktree = join(sandbox.home, "worktree")
      const git = "git init && git -c user.name=a -c user.email=a@example.com commit --allow-empty -m first"
      expect(spawnSync("sh", ["-c", `${git} && git worktree add ${worktree}`], { cwd, env: sandbox.env }).status).toBe(
        0,
      )
      const goOnInWorktree = Effect.fnUntraced(function* (
        start: () => Client & { quit: Effect.Effect<unknown> },
        file: string,
      ) {
        const first = start()
        const id = yield* begin(first, cwd)
        yield* first.quit
        const second = start()
        yield* second.initialize()
        const { error } = yield* second.call("session/load", { sessionId: id, cwd: worktree, mcpServers: [] })
        if (error) return { id, second, seen: "refused" }
        yield* second.ask(id, `run: touch ${file}`)
        const remembers = (yield* model.asked(`run: touch ${file}`)).userTexts.join().includes("first")
        return { id, second, seen: { remembers, worksThere: existsSync(join(worktree, file)) } }
      })

      const control = yield* goOnInWorktree(plain, "plain")
      const { id, second, seen } = yield* goOnInWorktree(proxy, "ours")

      expect(seen).toEqual(control.seen)
      expect((yield* view(id)).cwd).toBe(seen === "refused" ? cwd : worktree)
      if (seen === "refused") return
      yield* unload(id)
      yield* second.ask(id, "after")
      expect((yield* model.asked("after")).userTexts.join()).toMatch(/first.*touch ours/s)
    }),
  )
})
