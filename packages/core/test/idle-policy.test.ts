import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Follow } from "@torpor/core"
import { advance, aHost, config, settle, TIMEOUT } from "./given.ts"

describe("the timeout", () => {
  it.effect("unloads a connection when it has been idle for that long, and not a moment sooner", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost()
      const chat = yield* idleThread()
      const { pid } = chat.connection.process

      yield* advance(TIMEOUT - 1)
      expect(yield* chat.state).toBe("idle")
      yield* advance(1)

      expect(yield* chat.view).toMatchObject({ state: "unloaded", pids: [], hostPid: null })
      expect(machine.processes.has(pid)).toBe(false)
      expect(machine.signals).toEqual([])
      expect(yield* chat.receipts).toMatchObject([
        {
          generation: 1,
          reason: "timeout",
          complete: true,
          transport: true,
          processes: true,
          output: true,
          persistence: true,
        },
      ])
    }),
  )

  it.effect("keeps the thread, its settings and its turns as they were", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread("chat", { settings: { model: "big", permissionMode: "plan" } })
      const { id, name, cwd, nativeSessionId, requested, accepted, activeAt } = yield* chat.view

      yield* advance(TIMEOUT)

      expect(yield* chat.view).toMatchObject({
        state: "unloaded",
        id,
        name,
        cwd,
        nativeSessionId,
        requested,
        accepted,
        activeAt,
      })
      expect(Object.values(yield* chat.turns)).toEqual(["completed"])
    }),
  )

  it.effect("starts again at each message", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* advance(TIMEOUT - 1)
      yield* chat.ask("more")

      yield* advance(TIMEOUT - 1)
      expect(yield* chat.state).toBe("idle")
      yield* advance(1)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("is not held off by a client that follows and polls, which wakes nothing either", () =>
    Effect.gen(function* () {
      const { host, idleThread, agent } = yield* aHost({ idleTimeoutMs: 10_000 })
      const chat = yield* idleThread()
      const { thread } = chat
      yield* Effect.forkChild(Stream.runDrain(Follow.history(host, { thread, wait: true })))
      const poll = Effect.all([host.list({}), host.get({ thread }), host.read({ thread }), host.receipts({ thread })])
      yield* Effect.forkChild(Effect.forever(Effect.delay(poll, 700)))

      yield* advance(10_000)
      expect(yield* chat.state).toBe("unloaded")
      yield* advance(60_000)
      expect(yield* chat.view).toMatchObject({ state: "unloaded", generation: 1, activeAt: 0 })
      expect(agent.connections.size).toBe(0)
    }),
  )

  it.effect("costs no probe while nothing is due", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* advance(TIMEOUT - 1)
      expect(chat.connection.probes).toBe(0)
    }),
  )
})

describe("the cap", () => {
  it.effect("unloads the connections with the oldest real activity, and only as many as it must", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({ maxIdleConnections: 2 })
      const a = yield* idleThread("a")
      yield* advance(1000)
      const b = yield* idleThread("b")
      yield* advance(1000)
      yield* a.ask("still here")
      yield* advance(1000)
      const c = yield* idleThread("c")
      yield* advance(1000)

      expect(yield* Effect.all([a.state, b.state, c.state])).toEqual(["idle", "unloaded", "idle"])
      expect(yield* b.receipts).toMatchObject([{ reason: "cap", complete: true }])
    }),
  )

  it.effect("passes over an older connection that is not safe", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({ maxIdleConnections: 1 })
      const a = yield* idleThread("a")
      a.connection.setWork({ kind: "background-task", detail: "npm run dev" })
      yield* advance(1000)
      const b = yield* idleThread("b")
      yield* advance(1000)
      const c = yield* idleThread("c")
      yield* advance(1000)

      expect(yield* Effect.all([a.state, b.state, c.state])).toEqual(["idle", "unloaded", "idle"])
    }),
  )

  it.effect.each(["first", "last"])(
    "does not count pinned threads or those with a shell, when they were used %s",
    (when) =>
      Effect.gen(function* () {
        const { host, idleThread } = yield* aHost()
        const chat = yield* idleThread()
        for (const name of ["a", "b", "c", "d", "e"]) {
          const other = yield* idleThread(name)
          if (name < "c") yield* host.pin({ thread: name, pinned: true })
          else other.connection.work = [{ kind: "background-task", detail: "npm run dev" }]
        }
        if (when === "first") yield* Effect.andThen(advance(100), chat.ask("still here"))

        yield* advance(TIMEOUT - 1000)
        expect(yield* chat.view).toMatchObject({ state: "idle", generation: 1 })
      }),
  )

  it.effect("counts a connection again once its job has ended", () =>
    Effect.gen(function* () {
      const { idleThread, machine } = yield* aHost({ maxIdleConnections: 1 })
      const a = yield* idleThread("a")
      yield* advance(1000)
      const b = yield* idleThread("b")
      const job = b.connection.startJob()
      yield* advance(60_000)
      expect(yield* Effect.all([a.state, b.state])).toEqual(["idle", "idle"])

      machine.exit(job.pid)
      yield* advance(32_000)
      expect(yield* Effect.all([a.state, b.state])).toEqual(["unloaded", "idle"])
    }),
  )

  it.effect("waits for a quiet period, since an agent looks idle between two tasks", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({ maxIdleConnections: 0 })
      const chat = yield* idleThread()
      yield* advance(400)
      chat.connection.emit({ _tag: "Update", update: { sessionUpdate: "usage_update" } })

      yield* advance(400)
      expect(yield* chat.state).toBe("idle")
      yield* advance(200)
      expect(yield* chat.state).toBe("unloaded")
    }),
  )
})

describe("the mode", () => {
  it.effect("is off by default, and then nothing is even probed", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({}, { config: {} })
      const chat = yield* idleThread()
      yield* advance(TIMEOUT * 10)
      expect(chat.connection.probes).toBe(0)
      expect(yield* chat.state).toBe("idle")
    }),
  )

  it.effect("in observe reports candidates and blockers, and closes nothing", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({ mode: "observe" })
      const safe = yield* idleThread("safe")
      const held = yield* idleThread("held")
      held.connection.setWork({ kind: "timer", detail: "every hour" })
      expect((yield* safe.view).candidate).toBe(null)

      yield* advance(TIMEOUT * 2)

      expect(yield* safe.view).toMatchObject({ state: "idle", candidate: "timeout", blockers: [] })
      expect(yield* held.view).toMatchObject({ state: "idle", candidate: null, blockers: [{ kind: "timer" }] })
      expect(yield* safe.receipts).toEqual([])
    }),
  )

  it.effect("in observe names only the connections over the cap", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost({ mode: "observe", maxIdleConnections: 1 })
      const a = yield* idleThread("a")
      yield* advance(1000)
      const b = yield* idleThread("b")
      yield* advance(60_000)
      expect([(yield* a.view).candidate, (yield* b.view).candidate]).toEqual(["cap", null])
    }),
  )

  it.effect("takes effect at once when it is turned on", () =>
    Effect.gen(function* () {
      const { idleThread, configure } = yield* aHost({ mode: "off" })
      const chat = yield* idleThread()
      yield* advance(TIMEOUT)
      yield* configure(config())
      expect(yield* chat.state).toBe("unloaded")
    }),
  )

  it.effect("stops an unload whose probe is already under way when it is turned off", () =>
    Effect.gen(function* () {
      const { idleThread, configure, gate } = yield* aHost()
      const chat = yield* idleThread()
      const answerProbe = gate("probe")
      yield* advance(TIMEOUT)

      yield* configure(config({ mode: "off" }))
      yield* answerProbe

      expect(yield* chat.state).toBe("idle")
    }),
  )

  it.effect("does not matter to a manual unload", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost({ mode: "off" })
      const { thread } = yield* idleThread()
      expect(yield* host.unload({ thread })).toMatchObject({ reason: "manual", complete: true })
      expect(yield* host.unload({ thread })).toBe(null)
    }),
  )
})

describe("the allowlist", () => {
  it.effect("keeps an agent that is not on it, and says so", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost({ adapterAllowlist: ["another"] })
      const chat = yield* idleThread()
      yield* advance(TIMEOUT * 2)

      expect(yield* chat.view).toMatchObject({ state: "idle", blockers: [{ kind: "not-allowlisted" }] })
      expect(yield* host.unload({ thread: chat.thread })).toMatchObject({ complete: true })
    }),
  )
})

describe("the counts", () => {
  it.effect("of threads, connections and processes are three, and exact", () =>
    Effect.gen(function* () {
      const { host, idleThread, unloadedThread, newThread } = yield* aHost()
      yield* newThread("never prompted")
      yield* unloadedThread("asleep")
      yield* idleThread("plain")
      const { connection } = yield* idleThread("with servers")
      connection.startHelper({ memoryBytes: 5 })
      connection.startJob({ memoryBytes: 7 })
      yield* settle

      const { totals, threads } = yield* host.list({ limit: 1 })
      expect(totals).toEqual({ threads: 4, connections: 2, processes: 4, memoryBytes: 12 })
      expect(threads).toHaveLength(1)
    }),
  )
})
