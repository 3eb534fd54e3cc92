import * as fs from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Home from "@torpor/core/config/Home"
import { SMALL_AGENT, withAgent } from "./trouble.ts"

it.live("a daemon listens again whenever its socket or the socket's folder is taken away", () =>
  Effect.gen(function* () {
    const { ok, view, home } = yield* withAgent(SMALL_AGENT)
    const [folder, socket] = [home.socketFolder, Home.daemonSocket(home)]
    yield* ok("send", "--agent", "small", "hello")
    const { hostPid } = yield* view("work")

    const mishaps = [
      () => fs.rmSync(folder, { recursive: true }),
      () => fs.rmSync(socket),
      () => fs.renameSync(folder, `${folder}.old`),
    ]
    for (const mishap of mishaps) {
      mishap()
      expect(yield* ok("send", "again")).toBe("Heard again\n")
      expect(yield* view("work")).toMatchObject({ hostPid, generation: 1 })
      expect([folder, socket].map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
    }

    fs.rmSync(folder, { recursive: true })
    yield* ok("stop")
    expect(yield* Witness.isAlive(hostPid!)).toBe(false)
  }),
)
