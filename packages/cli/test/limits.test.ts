import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { small } from "./smallAgent.ts"

describe("the limits of the config file", () => {
  it.live("keep the youngest idle threads of all hosts within one cap, and count no blocked one", () =>
    Effect.gen(function* () {
      const { opened, ok, view, until, json } = yield* small()
      yield* ok("config", "set", "maxIdleConnections", "2")
      const isUnloaded = (id: string) => until(id, ({ state }) => state === "unloaded")
      const pinned = yield* opened()
      yield* ok("pin", pinned.id)
      const [first, second, third] = [yield* opened(), yield* opened(), yield* opened()]

      yield* isUnloaded(first.id)
      yield* first.editor.ask(first.id, "again")
      yield* isUnloaded(second.id)

      for (const { id } of [pinned, first, third]) expect((yield* view(id)).state).toBe("idle")
      expect(yield* json("receipts", second.id)).toMatchObject([{ reason: "cap", complete: true }])
    }),
  )

  it.live("keep the agents of all hosts within one budget, the oldest going first", () =>
    Effect.gen(function* () {
      const { opened, ok, view, until, json } = yield* small()
      const [first, second, third] = [yield* opened(), yield* opened(), yield* opened()]

      yield* ok("config", "set", "budget", "1MiB")

      yield* until(first.id, ({ state }) => state === "unloaded")
      yield* until(second.id, ({ state }) => state === "unloaded")
      expect(yield* json("receipts", first.id)).toMatchObject([{ reason: "budget", complete: true }])
      expect((yield* view(third.id)).state).toBe("idle")
    }),
  )
})
