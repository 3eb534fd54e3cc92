import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Paced from "../../cli/test/paced.ts"
import * as Terminal from "../../cli/test/Terminal.ts"
import { begin, deskOf, names, reopen } from "./proxy-agents.ts"
import { bins } from "./support.ts"

describe("a reply of 1.5 kB in 400 chunks takes at most 6 kB in the store", () => {
  it.live.each(["codex", ...names] as const)("from %s, after a wake", (agent) =>
    Effect.gen(function* () {
      const { ok, until, home } = yield* Terminal.make({ agent: yield* Paced.recipe(agent), bins })
      yield* ok("send", "--agent", agent, "hello")
      yield* until("work", ({ blockers }) => blockers.length === 0)
      yield* ok("unload", "work")
      const before = yield* Paced.storedBytes(home.storeFile)

      expect(yield* ok("send", Paced.MESSAGE)).toContain(Paced.REPLY.trim())
      expect((yield* Paced.storedBytes(home.storeFile)) - before).toBeLessThanOrEqual(6000)
    }),
  )

  it.live.each(names)("from %s behind the proxy, and is shown once to the next editor", (agent) =>
    Effect.gen(function* () {
      const { proxy, start, cwd, home, unload } = yield* deskOf(agent, { agent: yield* Paced.recipe(agent) })
      const editor = proxy()
      const id = yield* begin(editor, cwd)
      yield* unload(id)
      const follower = start(["read", id, "--follow"])
      yield* follower.sees("You said: first")
      const before = yield* Paced.storedBytes(home.storeFile)

      expect(yield* editor.ask(id, Paced.MESSAGE)).toBe(Paced.REPLY)
      yield* follower.sees(Paced.REPLY.trim())
      expect((yield* Paced.storedBytes(home.storeFile)) - before).toBeLessThanOrEqual(6000)
      yield* editor.quit
      expect(yield* reopen(proxy(), cwd, id)).toBe(`You said: first${Paced.REPLY}`)
    }),
  )
})
