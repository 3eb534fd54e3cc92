import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { FileSystem } from "effect/FileSystem"
import * as TestClock from "effect/testing/TestClock"
import { FakeMachine } from "@torpor/adapters/testing/FakeMachine"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Platform from "@torpor/core/process/Platform"
import { ProcessTable, type Snapshot } from "@torpor/core/process/ProcessTable"
import * as SelfTest from "@torpor/core/process/SelfTest"
import { advance, aHost, config, reasonOf, TIMEOUT } from "./given.ts"

const MINUTE = 60_000

const aFile = Effect.flatMap(FileSystem, (fs) => fs.makeTempDirectoryScoped()).pipe(
  Effect.map((folder) => join(folder, "self-test")),
  Effect.provide(NodeFileSystem.layer),
)

/** A self-test that takes five seconds, and then has the outcome that the spec has set. */
const aSelfTest = Effect.fnUntraced(function* (file?: string, machine = "machine") {
  const script: { runs: number; failure?: string } = { runs: 0 }
  const test = Effect.map(Effect.sleep(5000), () => (script.runs++, script.failure))
  return { script, selfTest: yield* SelfTest.make({ ...new FakeMachine().table(), machine }, file, test) }
})

describe("a host", () => {
  it.effect("tests once, before its first automatic unload, and not for a wake, a list or an unload by hand", () =>
    Effect.gen(function* () {
      const { script, selfTest } = yield* aSelfTest()
      const { host, unloadedThread } = yield* aHost({}, { config: config(), selfTest })
      const chat = yield* unloadedThread()
      yield* chat.ask("again")
      yield* host.list({})
      expect([selfTest.isRunning(), script.runs]).toEqual([false, 0])

      yield* advance(TIMEOUT + 1000)
      expect([selfTest.isRunning(), yield* chat.state]).toEqual([true, "idle"])
      yield* advance(5000)
      expect(yield* chat.state).toBe("unloaded")

      yield* chat.ask("once more")
      yield* advance(TIMEOUT + 1000)
      expect([yield* chat.state, script.runs]).toEqual(["unloaded", 1])
    }),
  )

  it.effect("does not hold up a wake that is over the budget, and makes room once the test has passed", () =>
    Effect.gen(function* () {
      const { selfTest } = yield* aSelfTest()
      const world = yield* TestHost.makeWorld({ process: { memoryBytes: 100 * 2 ** 20 } })
      const { idleThread } = yield* aHost({}, { world, config: config({}, "150MiB"), selfTest })
      const old = yield* idleThread("old")
      yield* advance(2 * MINUTE)

      yield* idleThread("new")
      expect([selfTest.isRunning(), yield* old.state]).toEqual([true, "idle"])
      yield* advance(6000)
      expect(yield* old.state).toBe("unloaded")
    }),
  )

  it.effect("unloads nothing after a failure, says what failed, and tries again later", () =>
    Effect.gen(function* () {
      const { script, selfTest } = yield* aSelfTest()
      script.failure = "its orphan was not found"
      const { host, idleThread } = yield* aHost({}, { config: config(), selfTest })
      const chat = yield* idleThread()
      yield* advance(TIMEOUT + MINUTE)

      expect((yield* chat.view).blockers).toMatchObject([{ kind: "unknown", detail: script.failure }])
      expect(yield* reasonOf(host.unload({ thread: chat.thread }))).toMatchObject({ _tag: "Blocked" })
      expect(script.runs).toBe(1)

      script.failure = undefined
      yield* advance(MINUTE)
      expect([yield* chat.state, script.runs]).toEqual(["unloaded", 2])
    }),
  )

  it.effect("after a failure, still refuses to stop under a job that it sees, and confirms no exit", () =>
    Effect.gen(function* () {
      const { script, selfTest } = yield* aSelfTest()
      script.failure = "its orphan was not found"
      const { host, idleThread } = yield* aHost({}, { config: config(), selfTest })
      const [working, idle] = [yield* idleThread("working"), yield* idleThread("idle")]
      yield* advance(TIMEOUT + 10_000)
      working.connection.startJob()

      expect(yield* reasonOf(host.stop({}))).toMatchObject({ _tag: "Blocked", blockers: [{ kind: "job" }] })
      expect(JSON.stringify(yield* host.unload({ thread: idle.thread, force: true }))).toContain("none was seen")
    }),
  )
})

describe("a pass", () => {
  /** Whether a new host has to test. If so, it does. */
  const tests = Effect.fnUntraced(function* (file: string, machine?: string, failure?: string) {
    const { selfTest, script } = yield* aSelfTest(file, machine)
    script.failure = failure
    const running = yield* Effect.forkChild(selfTest.beginIfDue() ?? Effect.void)
    yield* Effect.andThen(TestClock.adjust(5000), Fiber.join(running))
    expect(selfTest.beginIfDue()).toBeUndefined()
    return script.runs === 1
  })

  it.effect("is remembered for the machine and the version, and a failure is not", () =>
    Effect.gen(function* () {
      const file = yield* aFile
      expect([yield* tests(file, "a", "it failed"), yield* tests(file, "a")]).toEqual([true, true])
      expect([yield* tests(file, "b"), yield* tests(file, "a"), yield* tests(file, "b")]).toEqual([true, false, false])

      writeFileSync(file, readFileSync(file, "utf8").replace(/^Torpor \S+/, "Torpor 0.0.0"))
      expect(yield* tests(file, "a")).toBe(true)
      yield* SelfTest.forget(file)
      expect(yield* tests(file, "b")).toBe(true)
    }),
  )

  it.effect("that cannot be written still counts for its own host", () =>
    Effect.gen(function* () {
      expect(yield* tests(join(yield* aFile, "no such folder", "self-test"))).toBe(true)
    }),
  )
})

describe("on this machine, the self-test", () => {
  /** Runs it on the real table, with its snapshots changed. Gives its outcome, once all that it started has gone. */
  const checkWith = Effect.fnUntraced(function* (change: (snapshot: Snapshot) => Effect.Effect<Snapshot>) {
    const table = yield* ProcessTable
    const started = new Set<number>()
    const note = (snapshot: Snapshot) => {
      const markers = snapshot.byParent(process.pid).flatMap(({ marker }) => marker ?? [])
      for (const { pid } of markers.flatMap(snapshot.byMarker)) started.add(pid)
      return change(snapshot)
    }
    const outcome = yield* Effect.exit(
      SelfTest.check({ ...table, snapshot: (since) => Effect.flatMap(table.snapshot(since), note) }),
    )
    expect(started.size).toBeGreaterThanOrEqual(2)
    yield* eventually(Effect.filter(started, Witness.isAlive), ({ length }) => length === 0)
    return yield* outcome
  }, Effect.provide(Platform.layer))

  it.live("passes", () => Effect.map(checkWith(Effect.succeed), (failure) => expect(failure).toBeUndefined()))

  it.live("fails a table that loses an orphan, and leaves no process", () =>
    Effect.gen(function* () {
      const none = () => []
      const failure = yield* checkWith((real) => Effect.succeed({ ...real, byMarker: none, byLimitMark: none }))
      expect(failure).toBe("Torpor's self-test failed: its orphan was not found")
    }),
  )

  it.live("fails a table that takes a helper for a job", () =>
    Effect.gen(function* () {
      const failure = yield* checkWith((real) => Effect.succeed({ ...real, stdinOf: () => null }))
      expect(failure).toBe("Torpor's self-test failed: its helper was counted among the jobs")
    }),
  )

  it.live("fails, and does not crash, on a table that throws", () =>
    Effect.gen(function* () {
      expect(yield* checkWith(() => Effect.die(new Error("no table")))).toBe("Torpor's self-test failed: no table")
    }),
  )
})
