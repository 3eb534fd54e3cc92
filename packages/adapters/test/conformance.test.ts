import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Adapter, Connection } from "@torpor/core/adapter/Adapter"
import * as ClaudeCode from "../src/dialects/stream-json/ClaudeCode.ts"
import * as Conformance from "../src/testing/Conformance.ts"
import { subjects } from "./subjects.ts"

const subject: Conformance.Subject = {
  ...subjects["claude-code"],
  bins: [join(import.meta.dirname, "../../../node_modules/.bin")],
}

describe("claude-code conforms", () => {
  for (const { name, run } of Conformance.cases(subject)) it.live(name, () => run, 120_000)
})

describe("the suite fails an adapter that", () => {
  const real = ClaudeCode.make({ name: "claude-code", command: ["claude"], proven: true })

  const withConnection = (change: (connection: Connection) => Partial<Connection>): Adapter => ({
    ...real,
    launch: (launch) => Effect.map(real.launch(launch), (connection) => ({ ...connection, ...change(connection) })),
  })

  /** Asks the real adapter for another session, and reports the one that the host asked for. */
  const withSession = (change: object): Adapter => ({
    ...real,
    launch: (launch) => {
      const { resume, settings } = launch.session
      if (resume === null) return real.launch(launch)
      const session = { ...launch.session, ...change }
      return Effect.map(real.launch({ ...launch, session }), (connection) => ({
        ...connection,
        open: () => Effect.as(connection.open(session), { nativeSessionId: resume, accepted: settings }),
      }))
    },
  })

  it.live.each([
    ["starts anew at a wake", withSession({ resume: null, checkpoint: null }), "carries its history", "first"],
    ["forgets its settings", withSession({ settings: {} }), "keeps the settings", "effort"],
    [
      "always says that it is idle",
      withConnection(() => ({ probe: Effect.succeed([]) })),
      "stays for a background shell",
      "whether it is reported",
    ],
    [
      "allows what was denied",
      withConnection(({ answer }) => ({ answer: (id) => answer(id, { decision: "allow" }) })),
      "still asks after a wake",
      "ran: true",
    ],
  ] as const)("%s", ([, adapter, title, complaint]) =>
    Effect.gen(function* () {
      const check = Conformance.cases({ ...subject, agent: () => adapter }).find(({ name }) => name.startsWith(title))!
      const exit = yield* Effect.exit(check.run)
      expect(Exit.isFailure(exit) && Cause.squash(exit.cause)).toMatchObject({
        name: "AssertionError",
        message: expect.stringContaining(complaint),
      })
    }),
  )
})
