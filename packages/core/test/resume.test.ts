import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { advance, aHost, during, failure, reasonOf, settle, TIMEOUT } from "./given.ts"

const settings = { model: "big", thinking: "high", permissionMode: "plan" }

describe("a resume", () => {
  it.effect("continues the same native session, with every setting passed again", () =>
    Effect.gen(function* () {
      const { unloadedThread } = yield* aHost()
      const chat = yield* unloadedThread("chat", { settings })
      const { nativeSessionId } = yield* chat.view
      yield* chat.ask("back")

      expect(chat.connection.launch.session).toMatchObject({ resume: nativeSessionId, cwd: "/project", settings })
      expect(yield* chat.heard).toEqual(["hello", "back"])
    }),
  )

  it.effect("asks for the model by the id that was accepted, not by its alias", () =>
    Effect.gen(function* () {
      const { host, idleThread, script } = yield* aHost()
      script.open = (_, report) => Effect.succeed({ ...report, accepted: { ...report.accepted, model: "big-2" } })
      const chat = yield* idleThread("chat", { settings: { model: "big" } })
      yield* host.unload({ thread: chat.thread })
      yield* chat.ask("back", { settings: { model: "big" } })
      expect(chat.connection.launch.session.settings.model).toBe("big-2")
    }),
  )

  it.effect("starts anew if the thread never had a turn", () =>
    Effect.gen(function* () {
      const { host, newThread } = yield* aHost()
      const chat = yield* newThread("chat")
      yield* Effect.scoped(host.wake({ thread: chat.thread, cause: "session/new" }))
      yield* host.unload({ thread: chat.thread })
      yield* chat.ask("first")
      expect(chat.connection.launch.session.resume).toBe(null)
    }),
  )

  it.effect("follows the agent to a new native session", () =>
    Effect.gen(function* () {
      const { host, idleThread, agent } = yield* aHost()
      const chat = yield* idleThread()
      agent.sessions.set("cleared", ["B"])
      chat.connection.emit({ _tag: "Changed", nativeSessionId: "cleared", checkpoint: 1 })
      yield* host.unload({ thread: chat.thread })
      yield* chat.ask("what do you know?")
      expect(yield* chat.heard).toEqual(["B", "what do you know?"])
    }),
  )

  it.effect("records a setting that the agent cannot report as unverified", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      script.open = (_, report) => Effect.succeed({ ...report, accepted: { model: "big" } })
      const chat = yield* idleThread("chat", { settings })
      expect((yield* chat.view).unverified).toEqual(["thinking", "permissionMode"])
    }),
  )
})

describe("the latest setting holds after a wake", () => {
  it.effect.each(["loaded", "unloaded", "inside the agent"])("when it was changed %s, with no turn after it", (where) =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread("chat", { settings: { permissionMode: "acceptEdits" } })
      const set = host.set({ thread: chat.thread, settings })
      if (where === "loaded") yield* set
      if (where === "inside the agent") chat.connection.emit({ _tag: "Changed", accepted: settings })
      yield* host.unload({ thread: chat.thread })
      if (where === "unloaded") yield* set
      expect(yield* chat.state).toBe("unloaded")

      yield* chat.ask("back")
      expect(chat.connection.settings).toEqual(settings)
    }),
  )

  it.effect("and one that the agent did not take is an error, and sends no message", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.configure = (connection) => Effect.succeed(connection.settings)

      const { message } = yield* reasonOf(chat.ask("careful", { settings: { permissionMode: "plan" } }))
      expect(message).toContain('in permission mode "default", not "plan"')
      expect(yield* chat.view).toMatchObject({ state: "idle", requested: {} })
      expect(yield* chat.heard).toEqual(["hello"])
    }),
  )
})

describe("a resume is refused before the message is sent, and the record kept", () => {
  type Given = Effect.Success<ReturnType<typeof aHost>>
  const reports = (change: object) => (given: Given) =>
    (given.script.open = (_, report) => Effect.succeed({ ...report, ...change }))
  const accepts = (change: object) => reports({ accepted: { ...settings, ...change } })

  it.effect.each([
    {
      when: "the history is deleted",
      mismatch: "history",
      wayOut: "--fresh",
      given: (_: Given) => _.agent.sessions.clear(),
    },
    {
      when: "the history is cut short",
      mismatch: "history",
      wayOut: "--fresh",
      given: (_: Given) => _.agent.sessions.forEach((s) => s.pop()),
    },
    {
      when: "another session opens",
      mismatch: "history",
      wayOut: "--fresh",
      given: reports({ nativeSessionId: "other" }),
    },
    { when: "the folder is gone", mismatch: "cwd", wayOut: "torpor rm", given: (_: Given) => _.world.folders.clear() },
    { when: "another folder opens", mismatch: "cwd", wayOut: "torpor rm", given: reports({ cwd: "/elsewhere" }) },
    { when: "the model differs", mismatch: "settings", wayOut: "--accept", given: accepts({ model: "small" }) },
    { when: "thinking differs", mismatch: "settings", wayOut: "--accept", given: accepts({ thinking: "low" }) },
    {
      when: "permissions are wider",
      mismatch: "settings",
      wayOut: "--accept",
      given: accepts({ permissionMode: "bypass" }),
    },
    {
      when: "another process holds it",
      mismatch: "held",
      wayOut: "End that process, then try again",
      given: (_: Given) => (_.script.open = () => failure("pid 7 holds it", "held")),
    },
    {
      when: "the agent never answers",
      mismatch: "agent",
      wayOut: "torpor doctor",
      given: (_: Given) => (_.script.open = () => Effect.never),
    },
  ])("when $when", ({ given, mismatch, wayOut }) =>
    Effect.gen(function* () {
      const setting = yield* aHost()
      const chat = yield* setting.unloadedThread("chat", { settings })
      const { nativeSessionId, requested, accepted } = yield* chat.view
      given(setting)

      const refusal = yield* during(121_000, reasonOf(chat.ask("back", { messageId: "m" })))

      expect(refusal).toMatchObject({ _tag: "Refused", mismatch, message: expect.stringContaining(wayOut) })
      expect(yield* chat.view).toMatchObject({ state: "unloaded", pids: [], nativeSessionId, requested, accepted })
      expect([...setting.agent.sessions.values()].flat()).not.toContain("back")
      expect((yield* chat.turns).m).toBe("failed")
    }),
  )

  it.effect("when the first connection ignores the permission mode that was asked for", () =>
    Effect.gen(function* () {
      const given = yield* aHost()
      accepts({ permissionMode: "bypass" })(given)
      const chat = yield* given.newThread("chat", { settings })
      expect(yield* reasonOf(chat.ask("hello"))).toMatchObject({ _tag: "Refused", mismatch: "settings" })
    }),
  )

  it.effect.each(["loaded", "unloaded"])("when the sender's environment is another, and the thread is %s", (state) =>
    Effect.gen(function* () {
      const { idleThread, unloadedThread } = yield* aHost()
      const chat = yield* state === "loaded" ? idleThread() : unloadedThread()

      const { message } = yield* reasonOf(chat.ask("back", { env: { ACCOUNT: "work" } }))
      expect(message).toContain('account was "default" and is now "work"')
      expect(yield* chat.ask("a new key", { env: { API_KEY: "rotated" } })).toBe("You said: a new key")
      expect(yield* chat.heard).toEqual(["hello", "a new key"])
    }),
  )
})

describe("a thread that was begun while logged out", () => {
  it.effect("goes on after the login, in an agent that has it, and then belongs to that account", () =>
    Effect.gen(function* () {
      const world = yield* TestHost.makeWorld()
      let login = {}
      const adapter = { ...world.agent.adapter, identify: () => Effect.sync(() => login) }
      const chat = yield* (yield* aHost({}, { world, adapters: [adapter] })).idleThread()

      login = { account: "mine" }
      expect(yield* chat.ask("again")).toBe("You said: again")
      expect((yield* chat.view).generation).toBe(2)

      login = { account: "another" }
      expect(yield* reasonOf(chat.ask("once more"))).toMatchObject({ mismatch: "environment" })
    }),
  )
})

describe("recover", () => {
  it.effect.each(["unloaded", "quarantined", "loaded"])(
    "--accept takes a shorter history of a thread that is %s",
    (state) =>
      Effect.gen(function* () {
        const { host, idleThread, agent, script } = yield* aHost()
        const chat = yield* idleThread()
        yield* chat.ask("lost")
        if (state === "unloaded") yield* host.unload({ thread: chat.thread })
        ;(yield* chat.heard)!.pop()
        script.persistence = () => failure("the last turn is missing", "history")
        if (state === "quarantined") yield* reasonOf(host.unload({ thread: chat.thread }))
        if (state === "loaded") {
          agent.of(chat.id).setWork({ kind: "unsaved", detail: "the last turn" })
          yield* advance(TIMEOUT * 2)
        }
        expect(yield* chat.state).toBe(state === "loaded" ? "idle" : state)

        yield* host.recover({ thread: chat.thread, accept: true })
        expect(yield* chat.events).toContainEqual(expect.objectContaining({ text: "The agent has lost 1 message(s)." }))
        yield* chat.ask("next")
        expect(yield* chat.heard).toEqual(["hello", "next"])
      }),
  )

  it.effect("--accept adopts the settings that were shown, and no others", () =>
    Effect.gen(function* () {
      const { host, unloadedThread, script } = yield* aHost()
      const chat = yield* unloadedThread("chat", { settings })
      const offers = (change: object) =>
        (script.open = (_, report) => Effect.succeed({ ...report, accepted: { ...settings, ...change } }))
      offers({ model: "big-2" })
      yield* reasonOf(chat.ask("back"))
      yield* host.recover({ thread: chat.thread, accept: true })

      offers({ model: "big-2", permissionMode: "bypass" })
      expect((yield* reasonOf(chat.ask("back"))).message).toContain("permissionMode")
      offers({ model: "big-2" })
      expect(yield* chat.ask("back")).toBe("You said: back")
    }),
  )

  it.effect("--accept moves a loaded thread to the sender's environment", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      const env = { ACCOUNT: "work" }
      yield* host.recover({ thread: chat.thread, accept: true, env })
      yield* chat.ask("back", { env })

      expect(chat.connection.launch.env).toEqual(env)
      expect(yield* chat.heard).toEqual(["hello", "back"])
    }),
  )

  it.effect("--fresh starts a new native session, and marks the break in the history", () =>
    Effect.gen(function* () {
      const { host, unloadedThread, agent } = yield* aHost()
      const chat = yield* unloadedThread("chat", { settings })
      agent.sessions.clear()
      yield* host.recover({ thread: chat.thread, fresh: true })
      yield* chat.ask("anew")

      expect(yield* chat.heard).toEqual(["anew"])
      expect(chat.connection.settings).toEqual(settings)
      expect(
        (yield* chat.events).filter(({ type }) => type === "note" || type === "message").map(({ type }) => type),
      ).toEqual(["message", "note", "message"])
    }),
  )

  it.effect("--fresh is the only way out of a crash that damaged the history", () =>
    Effect.gen(function* () {
      const { host, idleThread, agent } = yield* aHost()
      const chat = yield* idleThread()
      agent.sessions.clear()
      chat.connection.exit()
      yield* settle

      expect((yield* reasonOf(host.recover({ thread: chat.thread }))).message).toContain("its history is gone")
      yield* host.recover({ thread: chat.thread, fresh: true })
      expect(yield* chat.ask("anew")).toBe("You said: anew")
    }),
  )
})
