import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import * as Enrolment from "@torpor/core/host/Enrolment"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import { Store } from "@torpor/core/store/Store"
import { advance, aHost, honest, reasonOf, settle, TIMEOUT } from "./given.ts"

it.effect("a process from a turn that the agent began before any message is a job, and no timer ends it", () =>
  Effect.gen(function* () {
    const { host, unloadedThread, machine } = yield* aHost()
    const chat = yield* unloadedThread()
    yield* Effect.scoped(host.wake({ thread: chat.thread, cause: "the editor" }))
    chat.connection.emit({ _tag: "TurnStarted" })
    yield* advance(100)
    const job = chat.connection.startJob()
    chat.connection.endTurn()

    yield* advance(TIMEOUT * 3)
    expect(machine.processes.has(job.pid)).toBe(true)
    expect(yield* chat.blockers).toEqual(["job"])
  }),
)

describe("acknowledged messages stay queued, in order, when the disk fills", () => {
  it.effect("behind a running turn", () =>
    Effect.gen(function* () {
      const { host, idleThread, script, world } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = () => Effect.void
      for (const text of ["running", "a", "b"]) yield* chat.send(text)
      Object.assign(script, honest)

      world.diskError = "disk is full"
      chat.connection.endTurn()
      yield* settle
      world.diskError = undefined
      yield* advance(2000)
      expect(yield* chat.turns).toMatchObject({ running: "completed", a: "queued", b: "queued" })
      yield* advance(TIMEOUT)
      expect(yield* chat.view).toMatchObject({ state: "unloaded", blockers: [{ kind: "queued" }] })
      expect((yield* reasonOf(host.remove({ thread: chat.thread }))).message).toContain("`torpor recover chat`")

      yield* host.recover({ thread: chat.thread })
      expect(yield* chat.heard).toEqual(["hello", "running", "a", "b"])
    }),
  )

  it.effect("before the agent has started", () =>
    Effect.gen(function* () {
      const { host, unloadedThread, world } = yield* aHost()
      const chat = yield* unloadedThread()
      // The switch holds the load back for a second.
      yield* Effect.forkChild(host.switchEnvironment(Effect.sleep(1000)), { startImmediately: true })
      yield* chat.send("a")

      world.diskError = "disk is full"
      yield* advance(1100)
      world.diskError = undefined
      yield* advance(2000)
      expect(yield* chat.turns).toMatchObject({ a: "queued" })

      yield* chat.ask("b")
      expect(yield* chat.heard).toEqual(["hello", "a", "b"])
    }),
  )
})

it.effect("a member whose resume is refused leaves the shared process to the others", () =>
  Effect.gen(function* () {
    const world = yield* TestHost.makeWorld({ shared: true })
    const { host, idleThread, unloadedThread, script, machine } = yield* aHost({}, { world })
    const refused = yield* unloadedThread("refused")
    const other = yield* idleThread("other")
    const { process } = other.connection

    script.open = (_, report) => Effect.succeed({ ...report, nativeSessionId: "another" })
    expect((yield* reasonOf(refused.ask("hi")))._tag).toBe("Refused")
    expect(yield* refused.state).toBe("unloaded")
    expect((yield* refused.receipts).at(-1)).toMatchObject({ reason: "refused", complete: true })
    expect(yield* other.ask("still there?")).toBe("You said: still there?")
    expect(other.connection.process).toBe(process)

    yield* host.unload({ thread: other.thread })
    expect(machine.processes.has(process.pid)).toBe(false)
    expect(machine.signals).toEqual([])
  }),
)

it.effect("the second daemon learns that the place is taken", () =>
  Effect.gen(function* () {
    const { store, machine } = yield* TestHost.makeWorld()
    const enrol = Effect.suspend(() =>
      Enrolment.make({ kind: "daemon", socket: null }).pipe(
        Effect.provideService(Store, store),
        Effect.provideService(ProcessTable, machine.table()),
      ),
    )
    yield* enrol
    expect(yield* reasonOf(enrol)).toMatchObject({ _tag: "Unavailable", taken: true })
  }),
)
