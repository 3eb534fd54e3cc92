import { expect, it } from "@effect/vitest"
import type { Signal } from "@torpor/core/adapter/Adapter"
import * as Turns from "../src/dialects/app-server/Turns.ts"

const outcome = { state: "completed" } as const

const watch = () => {
  const seen: Array<Signal | string> = []
  const note = (what: Signal | string) => void seen.push(what)
  return { seen, turns: Turns.make(note, (turn) => note(`interrupt ${turn}`)) }
}

it("ends a message's turn that was over before Codex named it", () => {
  const { seen, turns } = watch()
  turns.submitting("message")
  turns.started("a")
  turns.ended("a", outcome)
  turns.placed("a")
  expect(seen).toEqual([{ _tag: "TurnEnded", messageId: "message", outcome }])
})

it("does not take the end of Codex's own turn for the end of the message's", () => {
  const { seen, turns } = watch()
  turns.started("own")
  turns.submitting("message")
  turns.ended("own", outcome)
  turns.placed("a")
  turns.started("a")
  expect(seen).toEqual([{ _tag: "TurnStarted" }])
})

it("interrupts a turn that was cancelled before it started, and not the next one", () => {
  const { seen, turns } = watch()
  turns.submitting("message")
  turns.cancel()
  turns.placed("a")
  turns.started("a")
  turns.ended("a", outcome)
  turns.started("own")
  expect(seen).toEqual(["interrupt a", { _tag: "TurnEnded", messageId: "message", outcome }, { _tag: "TurnStarted" }])
})
