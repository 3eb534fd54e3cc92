import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Event } from "@torpor/core"
import { advance, aHost, during, honest, reasonOf, settle } from "./given.ts"

const notes = (events: ReadonlyArray<Event.Event>) => events.flatMap((_) => (_.type === "note" ? [_.text] : []))
const dev = { kind: "background-task", detail: "npm run dev" } as const

describe("a loaded agent", () => {
  it.effect("is resumed for a sender with another environment, but not for one in another terminal", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* aHost()).newThread("chat")
      yield* chat.ask("one", { env: { TARGET: "staging", PWD: "/a", TMUX_PANE: "%1" } })
      yield* chat.ask("two", { env: { TARGET: "staging", PWD: "/b", SHLVL: "2" } })
      expect(yield* chat.receipts).toEqual([])

      yield* chat.ask("three", { env: { TARGET: "production" } })
      expect(chat.connection.launch.env).toEqual({ TARGET: "production" })
      expect(yield* chat.receipts).toMatchObject([{ reason: "stale", complete: true }])
      expect(yield* chat.heard).toEqual(["one", "two", "three"])
    }),
  )

  it.effect("that crashes leaves a queued message its own sender's environment", () =>
    Effect.gen(function* () {
      const { newThread, script } = yield* aHost()
      const chat = yield* newThread("chat")
      script.reply = () => Effect.void
      yield* chat.send("running", { env: { TARGET: "staging" } })
      yield* chat.send("queued", { env: { TARGET: "staging" } })
      yield* settle
      chat.connection.exit()
      yield* advance(5000)

      const ran: Array<string> = []
      script.reply = (connection, text) => {
        ran.push(`${text} in ${connection.launch.env.TARGET}`)
        return honest.reply(connection, text)
      }
      yield* during(2000, chat.ask("later", { env: { TARGET: "production" } }))
      expect(ran).toEqual(["queued in staging", "later in production"])
    }),
  )

  it.effect("runs each queued message in the environment of its own sender", () =>
    Effect.gen(function* () {
      const { newThread, script, gate } = yield* aHost()
      const chat = yield* newThread("chat")
      const open = gate("open")
      const ran: Array<string> = []
      script.reply = (connection, text) => {
        ran.push(`${text} in ${connection.launch.env.TARGET}`)
        return honest.reply(connection, text)
      }
      for (const [text, TARGET] of Object.entries({ one: "a", two: "b", three: "b", four: "a" })) {
        yield* chat.send(text, { env: { TARGET } })
      }
      yield* open
      yield* advance(1000)
      expect(ran).toEqual(["one in a", "two in b", "three in b", "four in a"])
    }),
  )

  it.effect("goes on in its own environment if it is blocked, and names the variables but not their values", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* aHost()).idleThread()
      chat.connection.setWork(dev)

      expect(yield* chat.ask("deploy", { env: { API_KEY: "canary" } })).toBe("You said: deploy")
      expect(notes(yield* chat.events)).toEqual([expect.stringMatching(/ in API_KEY\. .*npm run dev/)])
      expect(JSON.stringify(yield* chat.events)).not.toContain("canary")
    }),
  )

  it.effect("is resumed when another program has added to its history, and refuses while it is blocked", () =>
    Effect.gen(function* () {
      const chat = yield* (yield* aHost()).idleThread()
      chat.connection.isBehind = true
      chat.connection.setWork(dev)
      expect(yield* reasonOf(chat.ask("next", { messageId: "next" }))).toMatchObject({ mismatch: "behind" })

      chat.connection.setWork()
      expect(yield* during(100, chat.ask("next", { messageId: "next" }))).toBe("You said: next")
      expect([(yield* chat.view).generation, yield* chat.heard]).toEqual([2, ["hello", "next"]])
    }),
  )

  it.effect("does not get a message that is cancelled while its settings are being applied", () =>
    Effect.gen(function* () {
      const { host, idleThread, gate } = yield* aHost()
      const chat = yield* idleThread()
      const [reply, configure] = [gate("reply"), gate("configure")]
      yield* chat.send("first")
      yield* chat.send("second", { settings: { model: "fake-2" } })
      yield* reply

      expect(yield* host.cancel({ thread: chat.thread })).toEqual(["second"])
      yield* configure
      yield* chat.ask("third")
      expect(yield* chat.turns).toMatchObject({ second: "cancelled" })
      expect(yield* chat.heard).toEqual(["hello", "first", "third"])
    }),
  )
})

describe("after a wake, the model", () => {
  it.effect("is told once which of the servers that it used were restarted, and not with a slash command", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.emit({ _tag: "UsedServer", name: "memo" })
      yield* chat.ask("while loaded")
      for (const text of ["/status", "woken", "woken again"]) {
        yield* host.unload({ thread: chat.thread })
        yield* chat.ask(text)
      }

      const notice = expect.stringMatching(/^<system-reminder>.*"memo" was restarted.*<\/system-reminder>woken$/s)
      expect(yield* chat.heard).toEqual(["hello", "while loaded", "/status", notice, "woken again"])
      expect(notes(yield* chat.events)).toEqual([expect.stringContaining('"memo" was restarted')])
    }),
  )

  it.effect("is told of each change to a file that it saw before, which the resumed agent no longer watches", () =>
    Effect.gen(function* () {
      const folder = mkdtempSync(join(tmpdir(), "torpor-"))
      yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(folder, { recursive: true })))
      const [changed, same] = [join(folder, "changed"), join(folder, "same")]
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      for (const path of [changed, same]) {
        writeFileSync(path, "")
        chat.connection.emit({ _tag: "SawFile", path })
      }
      yield* settle
      writeFileSync(changed, "the agent tells of this")
      yield* chat.ask("loaded")
      yield* host.unload({ thread: chat.thread })
      yield* chat.ask("woken")
      writeFileSync(changed, "and the host of this")
      yield* chat.ask("edited")
      yield* chat.ask("later")

      const notice = expect.stringContaining(`edit them: "${changed}".\n</system-reminder>edited`)
      expect(yield* chat.heard).toEqual(["hello", "loaded", "woken", notice, "later"])
    }),
  )
})

describe("a rule from the answer always", () => {
  const [build, test] = [
    { id: "1", label: "Bash(npm run *)" },
    { id: "2", label: "Bash(make test)" },
  ]

  it.effect("is shown, reaches each wake, and can be revoked", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.emit({ _tag: "Allowed", rules: [build, test] })
      expect((yield* chat.view).rules).toEqual([build, test])

      expect(yield* host.revoke({ thread: chat.thread, rule: build.label })).toEqual([build])
      yield* chat.ask("again")
      expect(chat.connection.launch.session.rules).toEqual([test])
      expect((yield* reasonOf(host.revoke({ thread: chat.thread, rule: "typo" }))).message).toContain('no rule "typo"')
    }),
  )

  it.effect("is not called revoked while the agent that has it must stay", () =>
    Effect.gen(function* () {
      const { host, idleThread } = yield* aHost()
      const chat = yield* idleThread()
      chat.connection.emit({ _tag: "Allowed", rules: [build] })
      chat.connection.setWork(dev)
      yield* settle

      expect((yield* reasonOf(host.revoke({ thread: chat.thread })))._tag).toBe("Blocked")
      expect((yield* chat.view).rules).toEqual([build])
    }),
  )
})
