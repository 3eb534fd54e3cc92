/** What the tests of the Claude Code adapter share. */
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Event } from "@torpor/core/model/Event"
import type { Settings } from "@torpor/core/model/Thread"
import type { TorporError } from "@torpor/core/model/TorporError"
import * as ClaudeCode from "../src/dialects/stream-json/ClaudeCode.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"

const bins = [fileURLToPath(new URL("../../../node_modules/.bin", import.meta.url))]

/** A live host on the real binary, and one thread of it. */
export const begin = Effect.fnUntraced(function* (options: Partial<LiveHost.Options> & { settings?: Settings } = {}) {
  const live = yield* LiveHost.make({ agent: "claude-code", bins, ...options })
  return { ...live, ...(yield* live.start({ settings: options.settings })) }
})

/** Like `begin`, on a host that keeps one spare. */
export const beginWithSpare = Effect.fnUntraced(function* (options: Parameters<typeof begin>[0] = {}) {
  const adapter = ClaudeCode.make({ name: "claude-code", command: ["claude"], proven: true })
  const made: Array<Effect.Effect<boolean>> = []
  const spare: Adapter["spare"] = (like) =>
    Effect.tap(adapter.spare!(like), (spare) => Effect.sync(() => spare && made.push(spare.fits(like.session))))
  const live = yield* begin({
    agent: { ...adapter, spare },
    config: { executionConnections: { spares: 1 } },
    ...options,
  })

  const waiting = Effect.gen(function* () {
    const [pid] = (yield* live.host.list({})).hosts[0].spares.flatMap(({ pids }) => pids)
    return pid !== undefined && (yield* made.at(-1)!) ? pid : 0
  })
  /** Waits until a spare is at its gate, and gives its pid. */
  const parked = LiveHost.eventually(waiting, (pid) => pid !== 0)
  return { ...live, parked }
})

export const refusal = (attempt: Effect.Effect<unknown, TorporError>) =>
  Effect.map(Effect.flip(attempt), ({ reason }) => reason)

export const notes = (events: ReadonlyArray<Event>) =>
  events.flatMap((event) => (event.type === "note" ? event.text : []))

/** The message that makes the mock model call a tool. */
export const tool = (name: string, input: object = {}) => `tool: ${name} ${JSON.stringify(input)}`
