import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { makeWorld } from "@torpor/adapters/testing/TestHost"
import { Event, Follow } from "@torpor/core"
import { advance, aHost, during, failure, honest, reasonOf, settle } from "./given.ts"

describe("a message id that is repeated", () => {
  it.effect("gets the first reply again, without waking the thread", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* chat.ask("once", { messageId: "m" })
      yield* host.unload({ thread: chat.thread })

      expect(yield* chat.ask("once", { messageId: "m" })).toBe("You said: once")
      expect(yield* chat.state).toBe("unloaded")
      expect(yield* chat.heard).toEqual(["hello", "once"])
    }),
  )

  it.effect("runs once, however many senders race", () =>
    Effect.gen(function* () {
      const { unloadedThread } = yield* aHost()
      const chat = yield* unloadedThread()
      const replies = yield* Effect.replicateEffect(chat.ask("once", { messageId: "m" }), 10, {
        concurrency: "unbounded",
      })

      expect(new Set(replies)).toEqual(new Set(["You said: once"]))
      expect(yield* chat.heard).toEqual(["hello", "once"])
    }),
  )

  it.effect("is an error with other content", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* chat.ask("this", { messageId: "m" })
      expect((yield* reasonOf(chat.ask("that", { messageId: "m" }))).message).toContain(
        'another message with the id "m"',
      )
    }),
  )

  it.effect("runs if the first try failed before the agent saw it", () =>
    Effect.gen(function* () {
      const { unloadedThread, script } = yield* aHost()
      const chat = yield* unloadedThread()
      script.open = () => failure("out of file descriptors")
      expect(yield* reasonOf(chat.ask("retry", { messageId: "m" }))).toMatchObject({
        _tag: "Refused",
        mismatch: "agent",
      })

      script.open = honest.open
      expect(yield* chat.ask("retry", { messageId: "m" })).toBe("You said: retry")
      expect(yield* chat.heard).toEqual(["hello", "retry"])
    }),
  )

  it.effect("does not run again if the agent saw it and failed", () =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = () => failure("the model is overloaded")
      const first = yield* reasonOf(chat.ask("once", { messageId: "m" }))

      script.reply = honest.reply
      expect(yield* reasonOf(chat.ask("once", { messageId: "m" }))).toEqual(first)
      expect(yield* chat.heard).toEqual(["hello", "once"])
    }),
  )
})

describe("the queue", () => {
  it.effect("submits one message at a time, in order, and each sender sees only its own reply", () =>
    Effect.gen(function* () {
      const { idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const reply = gate("reply")
      const asking = yield* Effect.forEach(["a", "b", "c"], (text) =>
        Effect.tap(Effect.forkChild(chat.ask(text)), settle),
      )
      expect(yield* chat.heard).toEqual(["hello", "a"])

      yield* reply
      expect(yield* Fiber.joinAll(asking)).toEqual(["You said: a", "You said: b", "You said: c"])
    }),
  )

  it.effect("runs each message under its own settings, whatever is sent after it", () =>
    Effect.gen(function* () {
      const { idleThread, script, gate } = yield* aHost()
      const chat = yield* idleThread()
      const open = gate("reply")
      const { reply } = script
      const modes: Array<unknown> = []
      script.reply = (connection, text) =>
        Effect.tap(
          reply(connection, text),
          Effect.sync(() => modes.push([text, connection.settings.permissionMode])),
        )

      yield* chat.send("running")
      yield* chat.send("careful", { settings: { permissionMode: "plan" } })
      yield* chat.send("as before", { settings: { permissionMode: "default" } })
      yield* chat.send("bold", { settings: { permissionMode: "bypass" } })
      expect(chat.connection.settings.permissionMode).toBe("default")
      yield* open

      expect(modes).toEqual([
        ["running", "default"],
        ["careful", "plan"],
        ["as before", "default"],
        ["bold", "bypass"],
      ])
    }),
  )

  it.effect("does not run a queued message whose permission mode the agent does not take", () =>
    Effect.gen(function* () {
      const { idleThread, script, gate } = yield* aHost()
      const chat = yield* idleThread()
      const open = gate("reply")
      script.configure = () => Effect.succeed({ permissionMode: "default" })

      yield* chat.send("running")
      yield* chat.send("careful", { settings: { permissionMode: "plan" } })
      yield* open

      expect(yield* chat.turns).toMatchObject({ running: "completed", careful: "failed" })
      expect(yield* chat.heard).toEqual(["hello", "running"])
    }),
  )

  it.effect("has `submitted` on disk before the agent sees the message", () =>
    Effect.gen(function* () {
      const { idleThread, script, world } = yield* aHost()
      const chat = yield* idleThread()
      let stored: string | undefined
      script.reply = (connection, text) =>
        Effect.orDie(world.store.turn(connection.launch.session.threadId, "m")).pipe(
          Effect.flatMap((turn) => ((stored = turn?.state), honest.reply(connection, text))),
        )
      yield* chat.send("m")
      expect(stored).toBe("submitted")
    }),
  )

  it.effect("neither acknowledges nor runs a message that the store does not take", () =>
    Effect.gen(function* () {
      const { idleThread, world } = yield* aHost()
      const chat = yield* idleThread()
      world.diskError = "database or disk is full"
      expect((yield* reasonOf(chat.send("m"))).message).toContain("disk is full")

      world.diskError = undefined
      yield* advance(5000)
      expect(yield* chat.view).toMatchObject({ blockers: [] })
      expect(yield* chat.heard).toEqual(["hello"])
      expect((yield* chat.turns).m).toBeUndefined()
    }),
  )

  it.effect("refuses an empty message, and one past the limit", () =>
    Effect.gen(function* () {
      const { idleThread } = yield* aHost()
      const chat = yield* idleThread()
      expect((yield* reasonOf(chat.ask(" \n"))).message).toBe("The message is empty.")
      expect((yield* reasonOf(chat.ask("x".repeat(65 * 2 ** 20)))).message).toContain("limit of 64 MiB")
    }),
  )
})

describe("cancel", () => {
  it.effect("stops the running turn and drops the queued ones", () =>
    Effect.gen(function* () {
      const { host, idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = () => Effect.void
      const asking = yield* Effect.forkChild(reasonOf(chat.ask("a", { messageId: "a" })))
      yield* settle
      yield* chat.send("b")

      expect(yield* host.cancel({ thread: chat.thread })).toEqual(["a", "b"])
      expect((yield* Fiber.join(asking))._tag).toBe("Cancelled")
      expect(yield* chat.turns).toMatchObject({ a: "cancelled", b: "cancelled" })
      expect(yield* chat.heard).toEqual(["hello", "a"])
    }),
  )

  it.effect("with an id leaves the other turns alone", () =>
    Effect.gen(function* () {
      const { host, idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const reply = gate("reply")
      yield* Effect.forEach(["a", "b", "c"], (text) => chat.send(text))

      yield* host.cancel({ thread: chat.thread, messageId: "b" })
      yield* reply
      expect(yield* chat.turns).toMatchObject({ a: "completed", b: "cancelled", c: "completed" })
    }),
  )

  it.effect("does not wake a thread", () =>
    Effect.gen(function* () {
      const { host, unloadedThread } = yield* aHost()
      const chat = yield* unloadedThread()
      expect(yield* host.cancel({ thread: chat.thread })).toEqual([])
      expect(yield* chat.view).toMatchObject({ state: "unloaded", generation: 1, hostPid: null })
    }),
  )
})

describe("requests", () => {
  const approval = { id: "a", kind: "approval", title: "Bash" } as const
  const question = {
    id: "q",
    kind: "question",
    title: "Which?",
    questions: [{ text: "Which?", options: ["x", "y"] }],
  } as const

  it.effect.each([
    { approve: "ask", decisions: [] },
    { approve: "all", decisions: ["allow"] },
    { approve: "none", decisions: ["deny", "deny"] },
  ] as const)("are answered for the sender as `$approve` says", ({ approve, decisions }) =>
    Effect.gen(function* () {
      const { idleThread, script } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = ({ emit }) =>
        Effect.sync(() => [approval, question].forEach((request) => emit({ _tag: "Requested", request })))
      yield* chat.send("go", { approve })

      expect(chat.connection.answers.map(({ answer }) => answer.decision)).toEqual(decisions)
      expect((yield* chat.view).requests).toHaveLength(2 - decisions.length)
    }),
  )

  it.effect("take one answer for each question, and only once", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const { thread, connection } = yield* idleThread()
      connection.emit({ _tag: "Requested", request: question })
      const answer = (answers: Array<string>) => host.answer({ thread, answer: { decision: "allow", answers } })

      expect((yield* reasonOf(answer([]))).message).toContain("takes 1 answer")
      expect(yield* answer(["x"])).toBe("q")
      expect((yield* reasonOf(answer(["y"]))).message).toContain("No approval or question")
    }),
  )
})

describe("readers", () => {
  it.effect("get chunks at once, which are stored in batches", () =>
    Effect.gen(function* () {
      const { host, idleThread, script, world } = yield* aHost()
      const chat = yield* idleThread()
      script.reply = () => Effect.void
      const { after } = yield* chat.send("go")
      const stored = Effect.map(world.store.events(chat.connection.launch.session.threadId, after, 1e6), (_) =>
        _.map(Event.replyText).join(""),
      )
      for (const chunk of ["a", "b", "c"]) chat.connection.say(chunk)
      yield* settle

      const shown = yield* Stream.mkString(
        Stream.map(Follow.history(host, { thread: chat.thread, after }), Event.replyText),
      )
      expect([shown, yield* stored]).toEqual(["abc", ""])
      yield* advance(250)
      expect(yield* stored).toBe("abc")
    }),
  )

  it.effect("see each event once and in order, across wakes and from any point", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      const followed: Array<Event.Event> = []
      const follow = Follow.history(host, { thread: chat.thread, wait: true })
      yield* Effect.forkChild(Stream.runForEach(follow, (event) => Effect.sync(() => followed.push(event))))
      for (const text of ["a", "b", "c"]) {
        yield* host.unload({ thread: chat.thread })
        yield* advance(45_000)
        yield* chat.ask(text)
      }

      const all = yield* chat.events
      expect(followed).toEqual(all)
      expect(all.map(({ seq }) => seq)).toEqual(all.map((_, i) => i + 1))
      expect((yield* host.read({ thread: chat.thread, after: 6 })).events).toEqual(all.slice(6))
    }),
  )

  it.effect("get a burst of plain chunks joined, but never one that they have seen or that holds more", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const { thread, connection } = yield* idleThread()
      const { cursor } = yield* host.read({ thread, turns: 0 })
      const texts = Effect.andThen(settle, host.read({ thread, after: cursor })).pipe(
        Effect.map(({ events }) => events.map(Event.replyText)),
      )
      const marked = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "e" }, _meta: {} }

      for (const chunk of ["a", "b"]) connection.say(chunk)
      expect(yield* texts).toEqual(["ab"])
      for (const chunk of ["c", "d"]) connection.say(chunk)
      connection.emit({ _tag: "Update", update: marked })
      expect(yield* texts).toEqual(["ab", "cd", "e"])
    }),
  )

  it.effect("can start at the last turns", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* Effect.forEach(["a", "b"], (text) => chat.ask(text))
      const last = (turns: number) =>
        Effect.map(host.read({ thread: chat.thread, turns }), (_) => _.events.map(Event.replyText).join(""))

      expect(yield* Effect.forEach([0, 1, 2, 9], last)).toEqual([
        "",
        "You said: b",
        "You said: aYou said: b",
        "You said: helloYou said: aYou said: b",
      ])
    }),
  )

  it.effect("that stop reading hold up no turn", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      yield* Effect.forkChild(
        Stream.runForEach(Follow.history(host, { thread: chat.thread, wait: true }), () => Effect.never),
      )
      expect(yield* chat.ask("on")).toBe("You said: on")
    }),
  )
})

describe("threads", () => {
  const defaults = { agent: "fake", cwd: "/project" }

  it.effect("belong to their folder when none is named, under a name that is free", () =>
    Effect.gen(function* () {
      const { host, world } = yield* aHost()
      world.folders.add("/other/project")
      const first = yield* host.start({ defaults })

      expect(yield* host.start({ defaults })).toEqual({ ...first, name: "project", created: false })
      expect(yield* host.start({ defaults, cwd: "/other/project" })).toMatchObject({ name: "project-2", created: true })
      expect(yield* host.start({ defaults, another: true })).toMatchObject({ name: "project-3", created: true })
    }),
  )

  it.effect("are found by name, id, editor's id or a prefix of the id", () =>
    Effect.gen(function* () {
      const { host, newThread } = yield* aHost()
      const { id } = yield* newThread("chat")
      yield* host.alias({ thread: id, editorId: "sess_1" })

      for (const thread of ["chat", id, id.slice(0, 4), "sess_1"]) expect((yield* host.get({ thread })).id).toBe(id)
      expect((yield* reasonOf(host.get({ thread: "cha" })))._tag).toBe("NoSuchThread")
      expect((yield* reasonOf(host.start({ name: id.slice(0, 4), defaults }))).message).toContain("pick another name")
    }),
  )

  it.effect.each([
    [{ name: "new", agent: "nobody" }, 'There is no agent "nobody". Known agents: fake.'],
    [{ name: "new", cwd: "/gone" }, "The folder /gone does not exist."],
    [{ name: "new", cwd: "." }, "must be an absolute path"],
    [{ name: "chat", agent: "codex" }, "runs fake, not codex"],
    [{ name: "chat", cwd: "/other" }, "works in /project, not /other"],
    [{ name: "--force" }, "no dash or space at the start"],
    [{ name: "a\u001b[2Jb" }, "no control character"],
    [{ nmae: "typo" } as {}, "nmae"],
  ] as const)("are not made from %j", ([params, message]) =>
    Effect.gen(function* () {
      const { host, newThread, world } = yield* aHost()
      world.folders.add("/other")
      yield* newThread("chat")
      expect((yield* reasonOf(host.start({ defaults, ...params }))).message).toContain(message)
      expect((yield* host.list({})).totals.threads).toBe(1)
    }),
  )

  it.effect("are removed with their history, once nothing of them runs", () =>
    Effect.gen(function* () {
      const { host, idleThread, gate, agent } = yield* aHost()
      const chat = yield* idleThread()
      const reply = gate("reply")
      yield* chat.send("busy")
      expect((yield* reasonOf(host.remove({ thread: "chat" })))._tag).toBe("Blocked")

      yield* reply
      yield* host.remove({ thread: "chat" })
      expect((yield* reasonOf(chat.receipts))._tag).toBe("NoSuchThread")
      expect(agent.connections.size).toBe(0)
    }),
  )
})

describe("stop", () => {
  it.effect("is refused while work runs, and with `wait` follows its end", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.setWork({ kind: "timer", detail: "in a minute" })
      yield* host.pin({ thread: chat.thread, pinned: true })
      expect(yield* reasonOf(host.stop({}))).toMatchObject({ _tag: "Blocked", blockers: [{ kind: "timer" }] })

      yield* Effect.forkChild(host.stop({ wait: true }))
      yield* advance(60_000)
      expect(yield* chat.ask("still serving")).toBe("You said: still serving")
      chat.connection.setWork()
      yield* during(1000, host.stopped)

      expect(yield* chat.receipts).toMatchObject([{ reason: "shutdown", complete: true }])
      expect((yield* reasonOf(chat.ask("too late")))._tag).toBe("Unavailable")
    }),
  )

  it.effect("with `force` cancels the turn, ends the agent, and keeps what is queued", () =>
    Effect.gen(function* () {
      const { host, idleThread, script, machine } = yield* aHost()
      const chat = yield* idleThread()
      const job = chat.connection.startJob()
      script.reply = script.transport = () => Effect.void
      yield* chat.send("a")
      yield* chat.send("b")

      yield* during(3000, host.stop({ force: true }))

      expect(yield* chat.turns).toMatchObject({ a: "cancelled", b: "queued" })
      expect(yield* chat.view).toMatchObject({ state: "unloaded", pids: [job.pid], blockers: [{ kind: "queued" }] })
      expect(machine.signals).toHaveLength(1)
    }),
  )
})

it.effect(
  "a verified resume and a checkpoint that moves in a turn join a later commit, and so hold up no message",
  () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      const commits: Array<ReadonlyArray<string>> = []
      const commit: typeof world.store.commit = (change) => {
        commits.push(change.events.map((event) => ("state" in event ? event.state : event.type)))
        return world.store.commit(change)
      }
      const { unloadedThread, script } = yield* aHost({}, { world: { ...world, store: { ...world.store, commit } } })
      const chat = yield* unloadedThread()
      commits.length = 0
      script.reply = () => Effect.void

      yield* chat.send("again")
      // The two with no event store the marker, and then the agent's pid.
      expect(commits.splice(0).slice(0, 5)).toEqual([["message"], ["loading"], [], [], ["idle", "busy", "submitted"]])

      chat.connection.emit({ _tag: "Changed", checkpoint: "moved" })
      yield* settle
      expect(commits).toEqual([])
      yield* advance(300)
      expect(yield* world.store.find(chat.id)).toMatchObject([{ checkpoint: "moved" }])
    }),
)
