// Hours of an adapter's life on the test clock, with a real host and store. Any test runner will do.
import assert from "node:assert/strict"
import { test } from "node:test"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { Follow } from "torpor-runtime"
import { TestHost } from "torpor-runtime/testing"
import * as Counter from "./custom-adapter.ts"

await test("the counter stays while a reminder is pending, and then unloads and resumes", () =>
  Effect.gen(function* () {
    const counter: Counter.Counter = { sessions: new Map(), reminder: "tea at five" }
    const config = { executionConnections: { idleUnload: { mode: "enforce" } } } as const
    const { host } = yield* TestHost.make({ config, adapters: [Counter.make(counter)] })
    const { id: thread } = yield* host.start({ agent: "counter", cwd: TestHost.FOLDER })
    assert.equal(yield* Follow.ask(host, { thread, content: "hello" }), "Message 1")

    yield* TestHost.advance("2 hours")
    assert.equal((yield* host.get({ thread })).blockers[0]?.detail, "tea at five")

    counter.reminder = undefined
    yield* TestHost.advance("15 minutes")
    assert.equal((yield* host.get({ thread })).state, "unloaded")

    assert.equal(yield* Follow.ask(host, { thread, content: "again" }), "Message 2")
  }).pipe(Effect.scoped, Effect.provide(TestClock.layer()), Effect.runPromise))
