import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished, vi } from "vitest"
import * as Effect from "effect/Effect"
import { Adapter } from "@torpor/core"
import { connect, open, replyText, TorporError } from "../src/Promises.ts"
import { FakeAgent, FakeMachine } from "../src/testing/index.ts"

/** A real host in a new home, reached directly or as a client reaches it. */
const given = async (through: "host" | "client") => {
  const home = mkdtempSync(join(tmpdir(), "torpor-"))
  const agent = FakeAgent.make(new FakeMachine.FakeMachine(), { process: { pid: 2 ** 30 } })
  const host = await open({ home, kind: "daemon", env: {}, adapters: Adapter.layer(agent.adapter) })
  const torpor = through === "host" ? host : await connect({ home, env: {} })
  onTestFinished(async () => {
    await torpor[Symbol.asyncDispose]()
    await host.close()
    rmSync(home, { recursive: true })
  })
  const { id: thread } = await torpor.start({ name: "chat", agent: "fake", cwd: home })
  return { torpor, agent, thread }
}

const both = it.each(["host", "client"] as const)

both("a %s asks, streams and reads", async (through) => {
  const { torpor, thread } = await given(through)
  expect(await torpor.ask({ thread, content: "one" })).toBe("You said: one")

  let [streamed, history] = ["", ""]
  for await (const event of torpor.stream({ thread, content: "two" })) streamed += replyText(event)
  for await (const event of torpor.history({ thread })) history += replyText(event)
  expect([streamed, history]).toEqual(["You said: two", "You said: oneYou said: two"])
})

both("a %s rejects with a TorporError, also from a turn", async (through) => {
  const { torpor, agent, thread } = await given(through)
  await expect(torpor.get({ thread: "nobody" })).rejects.toBeInstanceOf(TorporError)
  agent.script.reply = () => FakeAgent.failure("the model is overloaded")
  await expect(torpor.ask({ thread, content: "hi" })).rejects.toMatchObject({ reason: { _tag: "TurnFailed" } })
})

both("an abort on a %s cancels the turn, and rejects with the signal's reason", async (through) => {
  const { torpor, agent, thread } = await given(through)
  const controller = new AbortController()
  agent.script.reply = () => Effect.sync(() => controller.abort(new Error("enough")))

  await expect(torpor.ask({ thread, content: "hi", messageId: "m" }, controller)).rejects.toThrow("enough")
  await vi.waitFor(
    async () => expect((await torpor.send({ thread, content: "hi", messageId: "m" })).state).toBe("cancelled"),
    45_000,
  )
  await expect(torpor.ask({ thread, content: "never sent" }, controller)).rejects.toThrow("enough")
  expect([...agent.sessions.values()]).toEqual([["hi"]])
})

both("closing a %s ends its followers, and refuses later calls", async (through) => {
  const { torpor, thread } = await given(through)
  const following = torpor.history({ thread, wait: true })[Symbol.asyncIterator]().next()
  const ended = expect(following).rejects.toThrow("has been closed")
  await torpor.close()
  await ended
  await expect(torpor.list({})).rejects.toThrow("has been closed")
})
