import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { DatabaseSync } from "@photostructure/sqlite"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"

const small = Effect.fnUntraced(function* (...flags: Array<string>) {
  const command = [process.execPath, join(import.meta.dirname, "acpAgent.mjs"), ...flags] as const
  const config = { agents: { small: { command, idleEvidence: "processes" as const } } }
  const live = yield* LiveHost.make({ agent: "small", sandbox: () => ({ env: {}, files: {} }), config })
  const chat = yield* live.start()
  const history = Effect.map(chat.view, ({ nativeSessionId }) => join(live.sandbox.home, nativeSessionId!))
  return { ...live, chat, history, heard: () => readFileSync(join(live.sandbox.home, "heard"), "utf8") }
})

describe("an ACP agent that the user defines", () => {
  it.live("is refused when it opens the session and has no history of it", () =>
    Effect.gen(function* () {
      const { chat, history, heard } = yield* small("--forgetful")
      yield* chat.ask("first")
      yield* chat.unload
      rmSync(yield* history)

      const { reason } = yield* Effect.flip(chat.ask("second"))

      expect(reason).toMatchObject({ _tag: "Refused", mismatch: "history" })
      expect(heard()).not.toContain("second")
    }),
  )

  it.live("starts anew, with a note, when it died in its first turn and saved nothing", () =>
    Effect.gen(function* () {
      const { chat, history } = yield* small()
      yield* Effect.flip(chat.ask("die"))
      yield* chat.until(({ state }) => state === "unloaded")
      rmSync(yield* history, { force: true })

      expect(yield* chat.ask("second")).toBe("Heard second")
      expect(yield* chat.events).toContainEqual(
        expect.objectContaining({ text: expect.stringContaining("starts anew") }),
      )
    }),
  )

  it.live("is refused when its history lacks the last reply, and resumes once that is back", () =>
    Effect.gen(function* () {
      const { chat, history } = yield* small()
      yield* chat.ask("first")
      const shorter = readFileSync(yield* history)
      yield* chat.ask("second")
      yield* chat.unload
      const whole = readFileSync(yield* history)

      writeFileSync(yield* history, shorter)
      expect((yield* Effect.flip(chat.ask("third"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })

      writeFileSync(yield* history, whole)
      expect(yield* chat.ask("third")).toBe("Heard third")
    }),
  )

  it.live("that offers only to allow always is never said to be allowed once, and keeps the rule across a wake", () =>
    Effect.gen(function* () {
      const { host, chat } = yield* small()
      const answer = (decision: "allow" | "always") => host.answer({ thread: chat.thread, answer: { decision } })
      expect(yield* chat.ask("always or never", { approve: "all" })).toContain("reject_once")
      expect(JSON.stringify(yield* chat.events)).toContain("is denied: the agent offers no way")

      const turn = yield* Effect.forkChild(chat.ask("always or never"))
      const { requests } = yield* chat.until(({ requests }) => requests.length > 0)
      expect(requests).toMatchObject([{ always: "The allow_always" }])
      expect((yield* Effect.flip(answer("allow"))).message).toContain("only once; answer with --always")
      yield* answer("always")
      expect(yield* Fiber.join(turn)).toContain("allow_always")

      yield* chat.unload
      expect(yield* chat.ask("always or never", { approve: "none" })).toContain("allow_always")
    }),
  )

  it.live("is refused when its checkpoint cannot be read, until the user accepts that", () =>
    Effect.gen(function* () {
      const { host, chat, sandbox } = yield* small()
      yield* chat.ask("first")
      yield* chat.unload
      yield* chat.until(({ hostPid }) => hostPid === null)
      const store = new DatabaseSync(join(sandbox.home, "..", "torpor.db"))
      store.exec("UPDATE threads SET checkpoint = json_set(checkpoint, '$.version', 99)")
      store.close()

      expect((yield* Effect.flip(chat.ask("second"))).reason).toMatchObject({ _tag: "Refused", mismatch: "history" })
      yield* host.recover({ thread: chat.thread, accept: true })

      expect(yield* chat.ask("second")).toBe("Heard second")
      expect(JSON.stringify(yield* chat.events)).toContain("checkpoint could not be read")
    }),
  )

  it.live("that cannot replay is resumed with a note, unless it takes any id", () =>
    Effect.gen(function* () {
      const [strict, lax] = [yield* small("--no-replay"), yield* small("--no-replay", "--forgetful")]
      for (const { chat } of [strict, lax]) yield* Effect.andThen(chat.ask("first"), chat.unload)

      expect(yield* strict.chat.ask("second")).toBe("Heard second")
      expect(JSON.stringify(yield* strict.chat.events)).toContain("only the session's id was verified")
      expect((yield* Effect.flip(lax.chat.ask("second"))).message).toContain("opens any session id")
    }),
  )

  it.live("that cannot resume is never unloaded, whatever its processes show", () =>
    Effect.gen(function* () {
      const { chat } = yield* small("--no-resume")
      yield* chat.ask("first")
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "unknown", detail: expect.stringMatching(/resume/) }])
    }),
  )

  it.live("stays for a process that a turn started in its own group", () =>
    Effect.gen(function* () {
      const { host, chat } = yield* small()
      yield* chat.ask("first")
      // This agent answers faster than the clock of start times steps.
      const then = yield* host.owner.table.now
      yield* LiveHost.eventually(host.owner.table.now, (time) => time !== then)
      const pid = Number(yield* chat.ask("job"))

      const { reason } = yield* Effect.flip(host.unload({ thread: chat.thread }))

      expect(reason).toMatchObject({ _tag: "Blocked", blockers: [{ kind: "job", detail: `sleep (pid ${pid})` }] })
      yield* Witness.kill(pid)
      yield* chat.unload
    }),
  )

  it.live("gets its mode again, which counts as unverified since it only acknowledges one", () =>
    Effect.gen(function* () {
      const { chat } = yield* small()
      yield* chat.ask("first", { settings: { permissionMode: "careful" } })
      yield* chat.unload

      expect(yield* chat.ask("settings")).toContain(`"mode":"careful"`)
      expect((yield* chat.view).unverified).toEqual(["permissionMode"])
    }),
  )

  it.live("names a setting that it does not have", () =>
    Effect.gen(function* () {
      const { chat } = yield* small()
      const { message } = yield* Effect.flip(chat.ask("first", { settings: { model: "large" } }))
      expect(message).toContain("the agent has no model to set")
    }),
  )

  it.live("leaves a turn unknown when it dies in it", () =>
    Effect.gen(function* () {
      const { chat } = yield* small()
      yield* chat.ask("first")
      yield* Effect.flip(chat.ask("die"))

      expect((yield* chat.events).findLast(({ type }) => type === "turn")).toMatchObject({ state: "unknown" })
      expect(yield* chat.ask("second")).toBe("Heard second")
    }),
  )
})
