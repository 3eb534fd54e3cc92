/** Approvals and logins, on real Claude Code. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { open } from "@torpor/adapters/Promises"
import * as Terminal from "./Terminal.ts"

describe.concurrent("a user", () => {
  it.live("sees the rule before answering always, finds it in why, and revokes it", () =>
    Effect.gen(function* () {
      const { start, ok, until } = yield* Terminal.make()
      const build = start(["send", "run: npm run build"])
      yield* build.sees('"Always" would allow: Bash(npm run *)')
      yield* ok("approve", "work", "--always")
      yield* build.ended
      expect(yield* ok("why", "work")).toMatch(/Always allowed.*torpor revoke work.*\n +Bash\(npm run \*\)/)

      const deploy = ok("send", "--approve", "none", "run: npm run deploy")
      expect(yield* deploy).not.toContain("declined")
      yield* until("work", ({ blockers }) => blockers.length === 0)
      expect(yield* ok("revoke", "work", "Bash(npm run *)")).toBe("Revoked Bash(npm run *).\n")
      expect(yield* deploy).toContain("The user declined")
    }),
  )

  it.live("who sent a message while logged out sends the next after logging in", () =>
    Effect.gen(function* () {
      const { run, ok } = yield* Terminal.make()
      const loggedOut = yield* run(["send", "hello"], { env: { ANTHROPIC_API_KEY: "" } })
      expect(loggedOut).toMatchObject({ code: 1, stderr: expect.stringContaining("Not logged in") })
      expect(yield* ok("send", "hello again")).toBe("You said: hello again\n")
    }),
  )

  it.live("whose program closes its host while an approval waits does not find that turn completed", () =>
    Effect.gen(function* () {
      const { home, env, sandbox, json } = yield* Terminal.make()
      yield* Effect.promise(async () => {
        const torpor = await open({ home, env })
        const { id: thread } = await torpor.start({ name: "app", agent: "claude-code", cwd: sandbox.cwd })
        for await (const { type } of torpor.stream({ thread, content: "run: touch made" }))
          if (type === "request") break
        await torpor.close()
      })

      const turns = (yield* json("read", "app")).filter(({ type }: any) => type === "turn")
      expect(turns.at(-1)).toMatchObject({ state: "cancelled" })
      expect(yield* json("receipts", "app")).toMatchObject([{ reason: "shutdown", complete: true }])
      expect(existsSync(join(sandbox.cwd, "made"))).toBe(false)
    }),
  )
})
