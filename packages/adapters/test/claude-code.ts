/** What the tests of the Claude Code adapter share. */
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import type { Event } from "@torpor/core/thread/Event"
import type { Settings } from "@torpor/core/thread/Thread"
import type { TorporError } from "@torpor/core/TorporError"
import * as LiveHost from "../src/testing/LiveHost.ts"

const bins = [fileURLToPath(new URL("../../../node_modules/.bin", import.meta.url))]

/** A live host on the real binary, and one thread of it. */
export const begin = Effect.fnUntraced(function* (options: Partial<LiveHost.Options> & { settings?: Settings } = {}) {
  const live = yield* LiveHost.make({ agent: "claude-code", bins, ...options })
  return { ...live, ...(yield* live.start({ settings: options.settings })) }
})

export const refusal = (attempt: Effect.Effect<unknown, TorporError>) =>
  Effect.map(Effect.flip(attempt), ({ reason }) => reason)

export const notes = (events: ReadonlyArray<Event>) =>
  events.flatMap((event) => (event.type === "note" ? event.text : []))

/** The message that makes the mock model call a tool. */
export const tool = (name: string, input: object = {}) => `tool: ${name} ${JSON.stringify(input)}`
