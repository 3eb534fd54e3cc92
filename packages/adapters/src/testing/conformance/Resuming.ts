/** The same conversation comes back, or an error does. */
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import { type Event, replyText } from "@torpor/core/model/Event"
import { settingNames } from "@torpor/core/model/Thread"
import type { LiveHost, LiveThread } from "../LiveHost.ts"
import * as Witness from "../Witness.ts"
import { type Checks, inMode, isUnloaded, stage, type Subject } from "./Subject.ts"

/** Runs a turn, and asserts that the subject's settings are in force in it. */
const assertSettings = Effect.fnUntraced(function* (subject: Subject, live: LiveHost, chat: LiveThread, text: string) {
  const { settings, shownAs, claims } = subject
  yield* chat.ask(text)
  const { model, effort, thinking } = yield* live.model.asked(text)
  assert.deepEqual({ model, effort, thinking }, { model, effort, thinking, ...shownAs })

  const { accepted, unverified } = yield* chat.view
  const unclaimed = settingNames.filter((name) => name in settings && !claims.verifies.includes(name))
  assert.deepEqual(unverified, unclaimed, "the settings that are passed and not read back")
  if (settings.permissionMode !== undefined && claims.verifies.includes("permissionMode")) {
    assert.equal(accepted.permissionMode, settings.permissionMode)
  }
  return accepted
})

const updates = (events: ReadonlyArray<Event>, sessionUpdate: string) =>
  events.filter((event) => event.type === "update" && event.update.sessionUpdate === sessionUpdate)

export const checks: Checks = {
  "carries its history across a wake, and runs each message once": Effect.fnUntraced(function* (subject) {
    const { start, model } = yield* stage(subject)
    const chat = yield* start()
    assert.equal(yield* chat.ask("first"), "You said: first")
    const before = yield* chat.view

    yield* chat.unload
    assert.equal(yield* chat.ask("second"), "You said: second")

    const { userTexts, assistantTexts } = yield* model.asked("second")
    assert.deepEqual(userTexts, ["first", "second"])
    assert.ok(assistantTexts.includes("You said: first"), "the model is shown its earlier reply")
    assert.deepEqual([yield* model.runs("first"), yield* model.runs("second")], [1, 1])
    const after = yield* chat.view
    assert.deepEqual([after.nativeSessionId, after.generation], [before.nativeSessionId, before.generation + 1])
  }),

  "shows no event twice after a wake": Effect.fnUntraced(function* (subject) {
    const { start } = yield* stage(subject)
    const chat = yield* start(inMode(subject.modes?.unconfined))
    const first = yield* chat.ask("run: echo once", { approve: "all" })
    yield* chat.unload
    const before = yield* chat.events
    assert.notDeepEqual(updates(before, "tool_call"), [], "the tool call is in the history")

    yield* chat.ask("again")

    const after = yield* chat.events
    assert.equal(after.map(replyText).join(""), `${first}You said: again`)
    for (const kind of ["tool_call", "tool_call_update"]) assert.deepEqual(updates(after, kind), updates(before, kind))
    assert.doesNotMatch(JSON.stringify(after.slice(before.length)), /echo once/)
  }),

  "keeps the settings that it was started with": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject)
    const chat = yield* live.start({ settings: subject.settings })
    const before = yield* assertSettings(subject, live, chat, "before")
    yield* chat.unload
    assert.deepEqual(yield* assertSettings(subject, live, chat, "after"), before)
  }),

  "keeps settings that were changed with no turn after them": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject)
    const chat = yield* live.start()
    yield* chat.ask("on the defaults")
    yield* live.host.set({ thread: chat.thread, settings: subject.settings })
    yield* chat.unload
    yield* assertSettings(subject, live, chat, "after")
  }),

  "starts anew when it was unloaded before its first message": Effect.fnUntraced(function* (subject) {
    const { host, start, pids } = yield* stage(subject)
    const chat = yield* start()
    yield* Effect.scoped(host.wake({ thread: chat.thread, cause: "a request" }))
    assert.notDeepEqual(yield* pids, [])

    yield* chat.unload
    assert.deepEqual(yield* pids, [])
    assert.equal(yield* chat.ask("recall"), "Earlier you said: []")
  }),

  "refuses a native session that the agent does not have": Effect.fnUntraced(function* (subject) {
    const { start, model, pids } = yield* stage(subject)
    const nativeSessionId = randomUUID()
    const chat = yield* start({ nativeSessionId })

    const outcome = yield* Effect.match(chat.ask("hello"), { onSuccess: () => undefined, onFailure: (_) => _ })

    assert.ok(outcome?.reason._tag === "Refused", outcome?.message ?? "the message was answered")
    assert.equal(outcome.reason.mismatch, "history", outcome.message)
    assert.equal(yield* model.runs("hello"), 0)
    assert.equal((yield* chat.until(isUnloaded)).nativeSessionId, nativeSessionId)
    assert.deepEqual(yield* pids, [])
  }),

  "resumes after its idle agent was killed": Effect.fnUntraced(function* (subject) {
    const { host, start } = yield* stage(subject)
    const chat = yield* start()
    yield* chat.ask("first")
    const { processes } = yield* chat.until(({ blockers }) => blockers.every(({ kind }) => kind === "not-allowlisted"))

    for (const { pid, role } of processes) if (role === "agent") yield* Witness.kill(pid)
    yield* chat.until(isUnloaded)

    const [receipt] = yield* host.receipts({ thread: chat.thread })
    assert.deepEqual([receipt?.reason, receipt?.complete], ["crash", true])
    assert.equal(yield* chat.ask("recall"), `Earlier you said: ["first"]`)
  }),
}
