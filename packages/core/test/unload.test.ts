import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import {
  advance,
  aHost,
  CLOSE_TIMEOUT,
  during,
  failure,
  honest,
  PAST_CLOSE_TIMEOUT,
  reasonOf,
  settle,
  TIMEOUT,
} from "./given.ts"

describe("a message that races an unload", () => {
  it.effect("calls it off if it comes during the probe", () =>
    Effect.gen(function* () {
      const { idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const answerProbe = gate("probe")
      yield* advance(TIMEOUT)

      expect(yield* chat.ask("wait")).toBe("You said: wait")
      yield* answerProbe

      expect(yield* chat.view).toMatchObject({ state: "idle", generation: 1 })
      expect(yield* chat.heard).toEqual(["hello", "wait"])
    }),
  )

  it.effect.each(["transport", "output", "persistence"] as const)(
    "waits if it comes at the %s step, and then runs once on a new connection",
    (step) =>
      Effect.gen(function* () {
        const { idleThread, gate, agent } = yield* aHost()
        const chat = yield* idleThread()
        const old = chat.connection
        const proceed = gate(step)
        yield* advance(TIMEOUT)

        yield* chat.send("wait")
        expect(yield* chat.view).toMatchObject({ state: "unloading", generation: 1 })
        expect([...agent.connections]).toEqual([old])
        expect(yield* chat.heard).toEqual(["hello"])

        yield* proceed
        expect(yield* chat.view).toMatchObject({ state: "idle", generation: 2 })
        expect(yield* chat.heard).toEqual(["hello", "wait"])
        expect((yield* chat.turns).wait).toBe("completed")
      }),
  )

  it.effect("waits while a helper is being ended", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      const { pid } = chat.connection.startHelper({ ignores: ["SIGTERM"] })
      yield* advance(TIMEOUT)

      yield* chat.send("wait")
      expect(yield* chat.state).toBe("unloading")
      yield* advance(1500)

      expect(yield* chat.heard).toEqual(["hello", "wait"])
      expect(yield* chat.receipts).toMatchObject([{ complete: true, ended: [{ pid }] }])
    }),
  )

  it.effect("stays queued if the close ends in quarantine, and runs after recover", () =>
    Effect.gen(function* () {
      const { host, idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.transport = () => Effect.void
      yield* advance(TIMEOUT)

      expect(yield* during(PAST_CLOSE_TIMEOUT, reasonOf(chat.ask("wait", { messageId: "m" })))).toMatchObject({
        _tag: "Quarantined",
      })
      expect(yield* chat.blockers).toEqual(["queued", "quarantine"])

      chat.connection.exit()
      yield* host.recover({ thread: chat.thread })
      expect(yield* chat.heard).toEqual(["hello", "wait"])
    }),
  )
})

describe("a close that falls short", () => {
  it.effect("quarantines an agent that does not exit, and neither kills nor replaces it", () =>
    Effect.gen(function* () {
      const { idleThread, script, machine, agent } = yield* aHost()
      const chat = yield* idleThread()
      const old = chat.connection
      script.transport = () => Effect.void

      yield* advance(TIMEOUT + CLOSE_TIMEOUT)
      expect(yield* chat.state).toBe("unloading")
      yield* advance(TIMEOUT)

      expect(yield* chat.view).toMatchObject({ state: "quarantined", pids: [old.process.pid] })
      expect(yield* chat.receipts).toMatchObject([
        { complete: false, transport: true, processes: false, survivors: [{ pid: old.process.pid }] },
      ])
      expect((yield* reasonOf(chat.ask("hello?"))).message).toContain("`torpor recover chat`")
      expect(machine.signals).toEqual([])
      expect([...agent.connections]).toEqual([old])
      expect(Object.values(yield* chat.turns)).toEqual(["completed"])
    }),
  )

  it.effect("stays quarantined when the agent leaves later, until recover", () =>
    Effect.gen(function* () {
      const { host, idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.transport = () => Effect.void
      yield* advance(TIMEOUT + PAST_CLOSE_TIMEOUT)
      expect((yield* during(3000, reasonOf(host.recover({ thread: chat.thread }))))._tag).toBe("Quarantined")

      chat.connection.exit()
      yield* advance(TIMEOUT)
      expect((yield* reasonOf(chat.ask("hello?")))._tag).toBe("Quarantined")

      yield* host.recover({ thread: chat.thread })
      expect(yield* chat.state).toBe("unloaded")
      expect(yield* chat.ask("back")).toBe("You said: back")
    }),
  )

  it.effect.each(["transport", "output", "persistence"] as const)("quarantines when only the %s fails", (part) =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script[part] = (connection) => Effect.andThen(honest[part](connection), failure("it broke"))
      yield* advance(TIMEOUT)

      const confirmed = { transport: true, output: true, processes: true, persistence: true }
      expect(yield* chat.receipts).toMatchObject([
        { ...confirmed, [part]: false, complete: false, evidence: { [part]: "it broke" } },
      ])
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "quarantine", detail: `${part}: it broke` }])
    }),
  )

  it.effect.each(["transport", "output", "persistence"] as const)("quarantines when the %s hangs or throws", (part) =>
    Effect.gen(function* () {
      for (const fault of [Effect.never, Effect.die(new Error("a bug"))]) {
        const { idleThread, script } = yield* aHost()
        const chat = yield* idleThread()
        script[part] = () => fault
        yield* advance(TIMEOUT + PAST_CLOSE_TIMEOUT)
        expect(yield* chat.receipts).toMatchObject([{ [part]: false, complete: false }])
        expect(yield* chat.state).toBe("quarantined")
      }
    }),
  )

  it.effect("quarantines when only the processes are in doubt, though the adapter says that all is done", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.transport = script.output = () => Effect.void
      yield* advance(TIMEOUT + PAST_CLOSE_TIMEOUT)
      expect(yield* chat.receipts).toMatchObject([{ transport: true, output: true, processes: false, complete: false }])
    }),
  )

  it.effect("quarantines, with the error, when a signal cannot be sent", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.startHelper()
      machine.signalError = "EPERM"
      yield* advance(TIMEOUT)
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "quarantine", detail: "processes: EPERM" }])
    }),
  )

  it.effect("quarantines when the store does not take the agent's last words", () =>
    Effect.gen(function* () {
      const { idleThread, gate, world } = yield* aHost()
      const chat = yield* idleThread()
      const leave = gate("transport")
      yield* advance(TIMEOUT)
      world.diskError = "database or disk is full"
      chat.connection.say("goodbye")
      yield* leave

      world.diskError = undefined
      yield* advance(2000)
      expect(yield* chat.receipts).toMatchObject([{ persistence: false, complete: false }])
      expect(JSON.stringify(yield* chat.events)).toContain("goodbye")
    }),
  )

  it.effect("is ended by recover --force, which spares the jobs", () =>
    Effect.gen(function* () {
      const { host, idleThread, script, machine } = yield* aHost()
      const chat = yield* idleThread()
      const [agent, helper, job] = [chat.connection.process, chat.connection.startHelper(), chat.connection.startJob()]
      script.transport = () => Effect.void
      yield* advance(TIMEOUT + PAST_CLOSE_TIMEOUT)

      yield* during(1000, host.recover({ thread: chat.thread, force: true }))

      expect(machine.signals.map(({ pid }) => pid)).toEqual([agent.pid, helper.pid])
      expect(yield* chat.view).toMatchObject({ state: "unloaded", pids: [job.pid] })
    }),
  )
})

describe("the deadline of a close", () => {
  it.effect("gives way to an agent that leaves just after it, as when the machine slept", () =>
    Effect.gen(function* () {
      const { idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const leave = gate("transport")
      yield* advance(TIMEOUT)
      yield* advance(CLOSE_TIMEOUT + 100)
      yield* leave
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("is suspended by a turn that the agent begins, which is recorded", () =>
    Effect.gen(function* () {
      const { idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const leave = gate("transport")
      yield* advance(TIMEOUT)
      chat.connection.emit({ _tag: "TurnStarted" })

      yield* advance(CLOSE_TIMEOUT * 10)
      chat.connection.say("a timer fired")
      chat.connection.endTurn()
      yield* advance(CLOSE_TIMEOUT - 1)
      yield* leave

      expect(yield* chat.receipts).toMatchObject([{ complete: true }])
      expect(Object.values(yield* chat.turns)).toEqual(["completed", "completed"])
    }),
  )
})

describe("a close that the agent refuses", () => {
  it.effect("leaves the connection as it was, backs off, and shows", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      let asked = 0
      script.release = () => Effect.sync(() => (asked++, [{ kind: "hook" as const, detail: "it is held" }]))
      yield* advance(TIMEOUT)
      for (let i = 0; i < 12; i++) yield* advance(10_000)

      expect(asked).toBeGreaterThan(3)
      expect(asked).toBeLessThan(12)
      expect(yield* chat.view).toMatchObject({
        state: "idle",
        generation: 1,
        blockers: [{ kind: "close-refused", detail: "it is held" }],
      })
      expect(yield* chat.ask("still there?")).toBe("You said: still there?")
    }),
  )
})

describe("callbacks of an old generation", () => {
  it.effect("are dropped and counted, and the new turn completes", () =>
    Effect.gen(function* () {
      const { host, idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const old = chat.connection
      const reply = gate("reply")
      yield* chat.send("cancelled")
      yield* host.cancel({ thread: chat.thread })
      yield* reply
      yield* Effect.scoped(
        Effect.gen(function* () {
          yield* host.attach(chat.thread)
          yield* host.unload({ thread: chat.thread })
          const replyAgain = gate("reply")
          const asking = yield* Effect.forkChild(chat.ask("new", { messageId: "new" }))
          yield* settle

          old.say("a ghost")
          old.emit({ _tag: "TurnEnded", messageId: "new", outcome: { state: "cancelled" } })
          old.emit({ _tag: "Exited", detail: "long ago" })
          yield* replyAgain

          expect(yield* Fiber.join(asking)).toBe("You said: new")
          expect((yield* host.inspect({ threads: [] })).host.staleCallbacks).toBe(3)
        }),
      )
    }),
  )

  it.effect("cannot write to the store either", () =>
    Effect.gen(function* () {
      const { idleThread, world } = yield* aHost()
      const chat = yield* idleThread()
      const [thread] = yield* world.store.find(chat.id)
      const write = (fence: { owner: string | null; generation: number }) =>
        reasonOf(
          world.store.commit({
            fence: { ...thread, ...fence },
            thread: { ...thread, pinned: true },
            events: [],
            receipts: [],
          }),
        )

      expect((yield* write({ owner: thread.owner, generation: 0 }))._tag).toBe("StoreFailed")
      expect((yield* write({ owner: "another host", generation: 1 }))._tag).toBe("StoreFailed")
      expect((yield* chat.view).pinned).toBe(false)
    }),
  )
})

describe("a defect", () => {
  it.effect("quarantines its thread and leaves the others running", () =>
    Effect.gen(function* () {
      const { host, idleThread, script } = yield* aHost()
      const [hurt, fine] = [yield* idleThread("hurt"), yield* idleThread("fine")]
      script.reply = (connection, text) =>
        text === "boom" ? Effect.die(new Error("a bug")) : honest.reply(connection, text)

      yield* hurt.send("boom")

      expect(yield* hurt.view).toMatchObject({
        state: "quarantined",
        blockers: [{ detail: "Torpor itself failed (a bug)" }],
      })
      expect((yield* hurt.turns).boom).toBe("unknown")
      expect(yield* fine.ask("and you?")).toBe("You said: and you?")
      yield* host.recover({ thread: hurt.thread })
      expect(yield* hurt.ask("better?")).toBe("You said: better?")
    }),
  )
})

describe("threads that share an agent", () => {
  const sharing = Effect.gen(function* () {
    const world = yield* TestHost.makeWorld({ shared: true })
    const given = yield* aHost({}, { world })
    const a = yield* given.idleThread("a")
    yield* advance(1000)
    return { ...given, a, b: yield* given.idleThread("b") }
  })

  it.effect("unload together, when the last of them is due", () =>
    Effect.gen(function* () {
      const { a, b } = yield* sharing
      yield* advance(TIMEOUT - 1)
      expect([yield* a.state, yield* b.state]).toEqual(["idle", "idle"])
      yield* advance(1)
      expect([...(yield* a.receipts), ...(yield* b.receipts)]).toMatchObject([{ complete: true }, { complete: true }])
    }),
  )

  it.effect("all stay if a message reaches any of them during the probes", () =>
    Effect.gen(function* () {
      const { a, b, gate } = yield* sharing
      const answerProbes = gate("probe")
      yield* advance(TIMEOUT)
      yield* a.ask("wait")
      yield* answerProbes
      expect([yield* a.view, yield* b.view]).toMatchObject([
        { state: "idle", generation: 1 },
        { state: "idle", generation: 1 },
      ])
    }),
  )

  it.effect("all stay if one of them refuses the close, and the others are opened again", () =>
    Effect.gen(function* () {
      const { a, b, script } = yield* sharing
      const opened: Array<unknown> = []
      script.release = (connection) =>
        Effect.succeed(connection === b.connection ? [{ kind: "hook", detail: "held" }] : [])
      script.open = (connection, report) => Effect.sync(() => (opened.push(connection), report))
      yield* advance(TIMEOUT)

      expect([yield* a.state, yield* b.state]).toEqual(["idle", "idle"])
      expect(opened).toEqual([a.connection])
      expect(yield* a.view).toMatchObject({ activeAt: 0 })
    }),
  )

  it.effect("all stay for a message to one that has consented, while another has yet to", () =>
    Effect.gen(function* () {
      const { a, b, script } = yield* sharing
      const consent = yield* Deferred.make<[]>()
      script.release = (connection) => (connection === b.connection ? Deferred.await(consent) : Effect.succeed([]))
      yield* advance(TIMEOUT)

      yield* a.send("wait")
      yield* Deferred.succeed(consent, [])
      yield* advance(0)

      expect([yield* a.view, yield* b.view]).toMatchObject([
        { state: "idle", generation: 1 },
        { state: "idle", generation: 1 },
      ])
      expect((yield* a.turns).wait).toBe("completed")
    }),
  )

  it.effect("take no message on a connection that is opened again in a wider mode", () =>
    Effect.gen(function* () {
      const { a, b, script } = yield* sharing
      const consent = yield* Deferred.make<[]>()
      script.release = (connection) => (connection === b.connection ? Deferred.await(consent) : Effect.succeed([]))
      script.open = (_, report) =>
        Effect.succeed({ ...report, accepted: { ...report.accepted, permissionMode: "wide" } })
      yield* advance(TIMEOUT)

      yield* a.send("wait")
      yield* Deferred.succeed(consent, [])
      yield* advance(0)

      expect([yield* a.heard, (yield* a.turns).wait]).toEqual([["hello"], "queued"])
    }),
  )

  it.effect("name the thread that blocks the others", () =>
    Effect.gen(function* () {
      const { host, a, b } = yield* sharing
      yield* host.pin({ thread: b.thread, pinned: true })
      expect((yield* reasonOf(host.unload({ thread: a.thread }))).message).toContain("`torpor unpin b`")
    }),
  )
})
