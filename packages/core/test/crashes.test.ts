import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { Event, Follow } from "@torpor/core"
import * as Reader from "@torpor/core/host/Reader"
import { advance, aHost, during, honest, reasonOf, settle, TIMEOUT } from "./given.ts"

describe("when the agent dies", () => {
  it.effect("while idle, its helpers are ended and the next message resumes", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const [helper, job] = [chat.connection.startHelper(), chat.connection.startJob()]
      chat.connection.exit()

      expect(yield* chat.ask("back")).toBe("You said: back")
      expect(yield* chat.receipts).toMatchObject([{ reason: "crash", complete: true, jobsLeft: [{ pid: job.pid }] }])
      expect(machine.signals).toEqual([{ pid: helper.pid, signal: "SIGTERM" }])
    }),
  )

  it.effect("in a turn, that turn is unknown and never sent again, and the queue waits for the next message", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = () => Effect.void
      yield* chat.send("running")
      const waiting = yield* Effect.forkChild(reasonOf(chat.ask("queued", { messageId: "queued" })))
      yield* settle
      chat.connection.exit()

      expect((yield* Fiber.join(waiting))._tag).toBe("StillQueued")
      yield* advance(TIMEOUT)
      expect(yield* chat.view).toMatchObject({ state: "unloaded", blockers: [{ kind: "queued" }] })

      script.reply = honest.reply
      expect((yield* reasonOf(chat.ask("running", { messageId: "running" }))).message).toContain("not known whether")
      expect(yield* chat.ask("queued", { messageId: "queued" })).toBe("You said: queued")
      expect(yield* chat.heard).toEqual(["hello", "running", "queued"])
    }),
  )
})

describe("when the host dies", () => {
  const crashedInATurn = Effect.gen(function* () {
    const first = yield* aHost()
    const chat = yield* first.idleThread()
    first.script.reply = () => Effect.void
    yield* chat.send("running")
    yield* chat.send("queued")
    const orphan = chat.connection
    yield* first.crash
    first.script.reply = honest.reply
    const restart = Effect.map(aHost({}, { world: first.world }), (next) => ({ ...next, chat: next.handle(chat.id) }))
    return { ...first, orphan, restart }
  })

  it.effect("its threads never look healthy, even before another host starts", () =>
    Effect.gen(function* () {
      const { world, orphan } = yield* crashedInATurn
      const view = yield* Reader.make(world.store, world.machine.table()).get({ thread: "chat" })
      expect(view).toMatchObject({ state: "quarantined", hostPid: null, pids: [orphan.process.pid] })
    }),
  )

  it.effect("no second agent starts while the first lives, and nothing is signalled", () =>
    Effect.gen(function* () {
      const { restart, orphan, machine } = yield* crashedInATurn
      const { chat } = yield* restart

      expect((yield* during(10_000, reasonOf(chat.ask("next"))))._tag).toBe("Quarantined")
      expect([...machine.processes.values()].filter(({ name }) => name === "agent")).toEqual([orphan.process])
      expect(machine.signals).toEqual([])

      orphan.exit()
      yield* chat.ask("next")
      expect(yield* chat.heard).toEqual(["hello", "running", "queued", "next"])
      expect(yield* chat.turns).toMatchObject({ running: "unknown", queued: "completed" })
    }),
  )

  it.effect("the next host writes the crash receipt by itself, and runs nothing until recover", () =>
    Effect.gen(function* () {
      const { restart, orphan } = yield* crashedInATurn
      orphan.exit()
      const { host, chat } = yield* restart
      yield* advance(TIMEOUT)
      expect(yield* chat.receipts).toMatchObject([{ reason: "crash", complete: true }])
      expect(yield* chat.turns).toMatchObject({ running: "unknown", queued: "queued" })

      yield* host.recover({ thread: chat.thread })
      expect(yield* chat.heard).toEqual(["hello", "running", "queued"])
    }),
  )

  it.effect.each([{ container: "another" }, { name: "another" }])(
    "a host that cannot see its agent (%o) calls it gone only on the user's word",
    (elsewhere) =>
      Effect.gen(function* () {
        const { restart, machine } = yield* crashedInATurn
        Object.assign(machine, elsewhere)
        const { host, chat, agent } = yield* restart

        expect((yield* during(10_000, reasonOf(chat.ask("next")))).message).toContain("cannot be seen from here")
        expect((yield* during(10_000, reasonOf(host.recover({ thread: chat.thread }))))._tag).toBe("Quarantined")
        expect((yield* chat.receipts).filter(({ complete }) => complete)).toEqual([])
        expect(agent.sessions.get((yield* chat.view).nativeSessionId!)).toEqual(["hello", "running"])

        yield* during(3000, host.recover({ thread: chat.thread, force: true }))
        expect((yield* chat.receipts).at(-1)).toMatchObject({
          complete: true,
          evidence: { processes: expect.stringMatching(/^not seen: .* the user declared them gone/) },
        })
        expect(machine.signals).toEqual([])
      }),
  )

  it.effect("a bystander that has the agent's pid is neither signalled nor waited for", () =>
    Effect.gen(function* () {
      const { restart, orphan, machine } = yield* crashedInATurn
      const { pid } = orphan.process
      orphan.exit()
      machine.spawn({ pid, name: "bystander" })
      machine.spawn({ parent: pid, group: pid, name: "its child" })
      const { host, chat } = yield* restart

      yield* host.recover({ thread: chat.thread, force: false })
      expect(yield* chat.receipts).toMatchObject([{ complete: true, jobsLeft: [] }])
      expect(machine.signals).toEqual([])
    }),
  )

  it.effect("and the machine reboots, nothing that runs now is the old connection's", () =>
    Effect.gen(function* () {
      const { restart, orphan, machine } = yield* crashedInATurn
      machine.reboot()
      machine.processes.set(orphan.process.pid, { ...orphan.process, onExit: undefined })
      const { chat } = yield* restart

      expect(yield* chat.ask("next")).toBe("You said: next")
      expect(machine.signals).toEqual([])
    }),
  )

  it.effect("a reader that saw unsaved chunks misses nothing that comes after", () =>
    Effect.gen(function* () {
      const { host, idleThread, crash, world, script } = yield* aHost()
      const { thread, connection, send } = yield* idleThread()
      script.reply = () => Effect.void
      const { after } = yield* send("go")
      for (let i = 0; i < 50; i++) connection.say("never stored")
      yield* settle
      const seen = yield* Stream.runCollect(Follow.history(host, { thread, after }))
      yield* crash
      connection.exit()
      script.reply = honest.reply

      const next = yield* aHost({}, { world })
      yield* next.handle(thread).ask("again")
      const { events } = yield* next.host.read({ thread, after: seen.at(-1)!.seq })
      expect(events.map(Event.replyText).join("")).toBe("You said: again")
    }),
  )
})

describe("two hosts on one store", () => {
  it.effect("never hold one thread at once, and either may claim it once it is unloaded", () =>
    Effect.gen(function* () {
      const one = yield* aHost()
      const two = yield* aHost({}, { world: one.world })
      const here = yield* one.idleThread()
      const there = two.handle(here.id)

      expect(yield* reasonOf(there.ask("mine"))).toMatchObject({ _tag: "Elsewhere", hostPid: one.pid })
      yield* advance(TIMEOUT)
      yield* there.ask("mine")
      expect(yield* here.view).toMatchObject({ hostPid: two.pid, generation: 2 })
    }),
  )

  it.effect("that race for an unloaded thread leave one winner", () =>
    Effect.gen(function* () {
      const one = yield* aHost()
      const two = yield* aHost({}, { world: one.world })
      const { id } = yield* one.unloadedThread()

      const results = yield* Effect.forEach([one, two], ({ handle }) => Effect.result(handle(id).ask("me")), {
        concurrency: 2,
      })
      expect(results.map(({ _tag }) => _tag).toSorted()).toEqual(["Failure", "Success"])
      expect(one.agent.connections.size).toBe(1)
    }),
  )

  it.effect("apply their policies to their own threads only", () =>
    Effect.gen(function* () {
      const eager = yield* aHost({ idleTimeoutMs: 100, maxIdleConnections: 0 })
      const patient = yield* aHost({ mode: "off" }, { world: eager.world })
      const chat = yield* patient.idleThread()
      yield* advance(TIMEOUT)
      expect(yield* chat.state).toBe("idle")
    }),
  )
})
