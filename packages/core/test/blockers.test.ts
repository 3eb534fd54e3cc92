import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { advance, aHost, during, failure, honest, reasonOf, settle, TIMEOUT } from "./given.ts"

describe("work that the agent reports", () => {
  it.effect.each(["tool", "background-task", "subagent", "hook", "timer"] as const)(
    "a %s keeps the connection until one full timeout after it ends",
    (kind) =>
      Effect.gen(function* () {
        const { idleThread } = yield* aHost()
        const chat = yield* idleThread()
        chat.connection.setWork({ kind, detail: "something" })

        yield* advance(TIMEOUT * 3)
        expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind, detail: "something" }] })

        chat.connection.setWork()
        yield* advance(TIMEOUT - 1)
        expect(yield* chat.state).toBe("idle")
        yield* advance(1)
        expect(yield* chat.state).toBe("unloaded")
      }),
  )

  it.effect("is probed again with back-off, and keeps the time at which it was first seen", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.setWork({ kind: "timer", detail: "every hour" })

      yield* advance(TIMEOUT)
      for (let minute = 0; minute < 10; minute++) yield* advance(60_000)

      expect(chat.connection.probes).toBeGreaterThan(10)
      expect(chat.connection.probes).toBeLessThan(30)
      expect((yield* chat.view).blockers).toEqual([{ kind: "timer", detail: "every hour", since: TIMEOUT }])
    }),
  )

  it.effect("refuses a manual unload, and the refusal names the way out", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread("my chat")
      chat.connection.setWork({ kind: "background-task", detail: "npm run dev" })
      yield* settle

      const { _tag, message } = yield* reasonOf(host.unload({ thread: chat.thread }))
      expect(_tag).toBe("Blocked")
      expect(message).toContain("`torpor unload 'my chat' --kill-jobs`")
    }),
  )
})

describe("what the host knows by itself", () => {
  it.effect("a running turn, and the messages that wait behind it", () =>
    Effect.gen(function* () {
      const { idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const reply = gate("reply")
      yield* chat.send("one")
      yield* chat.send("two")

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "busy", blockers: [{ kind: "turn" }, { kind: "queued" }] })
      yield* reply
      expect(yield* chat.heard).toEqual(["hello", "one", "two"])
    }),
  )

  it.effect("a turn that the agent began, which is recorded like any other", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.emit({ _tag: "TurnStarted" })
      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "busy", blockers: [{ kind: "turn" }] })

      chat.connection.say("the build is done")
      chat.connection.endTurn()
      yield* advance(TIMEOUT - 1)
      expect(yield* chat.state).toBe("idle")
      expect(Object.values(yield* chat.turns)).toEqual(["completed", "completed"])
    }),
  )

  it.effect.each(["approval", "question"] as const)("an unanswered %s, which can be answered however late", (kind) =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.emit({ _tag: "Requested", request: { id: "r1", kind, title: "May I?" } })

      yield* advance(TIMEOUT * 5)
      expect(yield* chat.view).toMatchObject({
        blockers: [{ kind, detail: "May I?", since: 0 }],
        requests: [{ id: "r1" }],
      })
      yield* host.answer({ thread: chat.thread, answer: { decision: "allow" } })
      expect(chat.connection.answers).toEqual([{ requestId: "r1", answer: { decision: "allow" } }])
    }),
  )

  it.effect("output that the store has not taken, none of which is lost", () =>
    Effect.gen(function* () {
      const { idleThread, world } = yield* aHost()
      const chat = yield* idleThread()
      world.diskError = "database or disk is full"
      chat.connection.say("a late word")

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind: "unsaved" }] })

      world.diskError = undefined
      yield* advance(5000)
      expect(yield* chat.state).toBe("unloaded")
      expect(JSON.stringify(yield* chat.events)).toContain("a late word")
    }),
  )

  it.effect("a read of the history that is in progress", () =>
    Effect.gen(function* () {
      const world = yield* TestHost.makeWorld()
      const slow = Deferred.makeUnsafe<void>()
      let delay: Effect.Effect<void> = Effect.void
      const events: typeof world.store.events = (...args) => Effect.andThen(delay, world.store.events(...args))
      const { host, idleThread } = yield* aHost({}, { world: { ...world, store: { ...world.store, events } } })
      const chat = yield* idleThread()
      delay = Deferred.await(slow)
      yield* Effect.forkChild(host.read({ thread: chat.thread }))

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.blockers).toEqual(["history-read"])
      yield* Deferred.succeed(slow, undefined)
      yield* advance(1000)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("a start-up", () =>
    Effect.gen(function* () {
      const { host, newThread, gate } = yield* aHost({ idleTimeoutMs: 100 })
      const chat = yield* newThread("chat")
      const opened = gate("open")
      yield* chat.send("hello")

      yield* advance(10_000)
      expect(yield* chat.view).toMatchObject({ state: "loading", blockers: [{ kind: "startup" }, { kind: "queued" }] })
      expect((yield* reasonOf(host.unload({ thread: chat.thread })))._tag).toBe("Blocked")
      yield* opened
      expect(yield* chat.turns).toEqual({ hello: "completed" })
    }),
  )

  it.effect("a change of settings, which also holds the next message back", () =>
    Effect.gen(function* () {
      const { host, idleThread, gate } = yield* aHost({ idleTimeoutMs: 100 })
      const chat = yield* idleThread()
      const switched = gate("configure")
      yield* Effect.forkChild(host.set({ thread: chat.thread, settings: { model: "big" } }))

      yield* advance(10_000)
      expect(yield* chat.blockers).toEqual(["settings-switch"])
      yield* chat.send("next")
      expect(yield* chat.heard).toEqual(["hello"])
      yield* switched
      expect(yield* chat.view).toMatchObject({ accepted: { model: "big" } })
      expect(yield* chat.heard).toEqual(["hello", "next"])
    }),
  )

  it.effect("a switch of the host's account, during which nothing unloads or loads", () =>
    Effect.gen(function* () {
      const { host, idleThread, unloadedThread } = yield* aHost()
      const asleep = yield* unloadedThread("asleep")
      const chat = yield* idleThread()
      const loggedIn = Deferred.makeUnsafe<{ ACCOUNT: string }>()
      yield* Effect.forkChild(host.switchEnvironment(Deferred.await(loggedIn)))
      yield* settle
      const sending = yield* Effect.forkChild(reasonOf(asleep.ask("who am I?")))

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.blockers).toEqual(["environment-switch"])

      yield* Deferred.succeed(loggedIn, { ACCOUNT: "work" })
      expect(yield* Fiber.join(sending)).toMatchObject({ _tag: "Refused", mismatch: "environment" })
      expect(yield* asleep.heard).toEqual(["hello"])
      yield* advance(1000)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("a request that holds the conversation", () =>
    Effect.gen(function* () {
      const { host, unloadedThread } = yield* aHost()
      const chat = yield* unloadedThread()
      yield* Effect.scoped(
        Effect.gen(function* () {
          yield* host.wake({ thread: chat.thread, cause: "session/fork" })
          yield* advance(TIMEOUT * 2)
          expect(yield* chat.view).toMatchObject({
            state: "idle",
            blockers: [{ kind: "request", detail: "session/fork" }],
          })
        }),
      )
      yield* advance(1000)
      expect(yield* chat.state).toBe("unloaded")
      expect(yield* chat.events).toContainEqual(
        expect.objectContaining({ type: "note", text: "Woken by session/fork." }),
      )
    }),
  )

  it.effect("a pin, which outlasts a wake", () =>
    Effect.gen(function* () {
      const { host, unloadedThread } = yield* aHost()
      const chat = yield* unloadedThread()
      yield* host.pin({ thread: chat.thread, pinned: true })
      expect(yield* chat.state).toBe("unloaded")
      yield* chat.ask("back")

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.blockers).toEqual(["pinned"])
      yield* host.pin({ thread: chat.thread, pinned: false })
      yield* advance(1000)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )
})

describe("jobs", () => {
  it.effect("block, are never signalled by a timer, and their end counts as activity", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const job = chat.connection.startJob({ name: "vite" })

      yield* advance(TIMEOUT * 3)
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "job", detail: `vite (pid ${job.pid})` }])
      expect(machine.signals).toEqual([])

      machine.exit(job.pid)
      yield* advance(TIMEOUT - 1)
      expect(yield* chat.state).toBe("idle")
      yield* advance(31_000)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("change no deadline by being looked at", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const job = chat.connection.startJob()
      yield* advance(5000)
      expect(yield* chat.blockers).toEqual(["job"])
      yield* advance(5000)
      machine.exit(job.pid)

      yield* advance(TIMEOUT - 10_000)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("end with TERM and then KILL, only when the user says so", () =>
    Effect.gen(function* () {
      const { host, idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const { pid } = chat.connection.startJob({ ignores: ["SIGTERM"] })

      expect(yield* during(2000, host.unload({ thread: chat.thread, killJobs: true }))).toMatchObject({
        complete: true,
      })
      expect(machine.signals).toEqual([
        { pid, signal: "SIGTERM" },
        { pid, signal: "SIGKILL" },
      ])
    }),
  )

  it.effect("are not killed for an unload that is refused anyway", () =>
    Effect.gen(function* () {
      const { host, idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.startJob()
      chat.connection.setWork({ kind: "timer", detail: "every hour" })
      yield* settle

      expect((yield* reasonOf(host.unload({ thread: chat.thread, killJobs: true })))._tag).toBe("Blocked")
      expect(machine.signals).toEqual([])
    }),
  )
})

describe("detached processes", () => {
  it.effect("are left running, listed in the receipt and still shown, until --kill-jobs ends and names them", () =>
    Effect.gen(function* () {
      const { host, idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const { pid } = chat.connection.startDetached({ name: "tmux" })
      yield* advance(TIMEOUT)

      expect(yield* chat.receipts).toMatchObject([{ complete: true, jobsLeft: [{ pid, name: "tmux" }] }])
      expect(yield* chat.view).toMatchObject({ state: "unloaded", processes: [{ pid, role: "detached" }] })
      expect(machine.signals).toEqual([])

      yield* host.unload({ thread: chat.thread, killJobs: true })
      expect(machine.signals).toEqual([{ pid, signal: "SIGTERM" }])
      expect((yield* chat.events).at(-1)).toMatchObject({ type: "note", text: `Ended tmux (pid ${pid}).` })
    }),
  )

  it.effect("stay when their thread is removed", () =>
    Effect.gen(function* () {
      const { host, idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const { pid } = chat.connection.startDetached()
      yield* host.remove({ thread: chat.thread })
      expect([(yield* host.list({})).threads, machine.processes.has(pid)]).toEqual([[], true])
    }),
  )

  it.effect("block an unload and a removal, with jobs set to block", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost({ jobs: "block" })
      const chat = yield* idleThread()
      chat.connection.startDetached()
      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind: "job" }] })

      yield* host.unload({ thread: chat.thread, force: true })
      expect((yield* reasonOf(host.remove({ thread: chat.thread })))._tag).toBe("Blocked")
    }),
  )

  it.effect("keep a thread loaded once a wake has started the same one again, but another one does not", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      for (const name of ["ssh-agent", "nginx"]) {
        chat.connection.startDetached({ name })
        yield* advance(TIMEOUT)
        expect(yield* chat.state).toBe("unloaded")
        yield* chat.ask(`after ${name}`)
      }

      const { pid } = chat.connection.startDetached({ name: "ssh-agent" })
      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({
        state: "idle",
        blockers: [{ kind: "pile-up", detail: expect.stringContaining(`ssh-agent (pid ${pid})`) }],
      })
      expect(yield* host.unload({ thread: chat.thread })).toMatchObject({ complete: true })
    }),
  )
})

describe("an unknown verdict skips that connection and no other", () => {
  it.effect.each([
    { name: "fails", probe: failure("no such field") },
    { name: "never answers", probe: Effect.never },
    { name: "throws", probe: Effect.die(new Error("a bug")) },
  ])("when the probe $name", ({ probe }) =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const odd = yield* idleThread("odd")
      const fine = yield* idleThread("fine")
      script.probe = (connection) => (connection === odd.connection ? probe : honest.probe(connection))

      yield* advance(TIMEOUT)
      expect(yield* fine.state).toBe("unloaded")
      yield* advance(TIMEOUT)
      expect(yield* during(6000, odd.view)).toMatchObject({ state: "idle", blockers: [{ kind: "unknown" }] })
    }),
  )

  it.effect("when the adapter has no probe", () =>
    Effect.gen(function* () {
      const world = yield* TestHost.makeWorld()
      const { adapter } = world.agent
      const launch: typeof adapter.launch = (_) =>
        Effect.map(adapter.launch(_), (connection) => ({ ...connection, probe: undefined }))
      const { idleThread } = yield* aHost({}, { world, adapters: [{ ...adapter, launch }] })
      const chat = yield* idleThread()

      yield* advance(TIMEOUT * 2)
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "unknown", detail: "the agent gives no idle signal" }])
    }),
  )

  it.effect("when the process table cannot be read", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      machine.readError = "not on this platform"

      yield* advance(TIMEOUT * 2)
      expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind: "unknown" }] })
    }),
  )
})
