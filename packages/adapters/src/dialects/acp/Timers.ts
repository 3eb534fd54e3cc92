/**
 * The timers of Claude Code and Qwen Code, inferred from the tool calls that set and clear them. Over ACP, neither agent
 * reports a pending timer, or that one has fired. The two word their results alike.
 */
import * as Clock from "effect/Clock"
import * as Cron from "effect/Cron"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Update } from "@torpor/core/model/Event"
import { fields, list, text } from "./Wire.ts"
import type { Call } from "./Work.ts"

/** `due` is in epoch milliseconds. A timer without it stays until it is deleted. */
export const Timer = Schema.Struct({ id: Schema.String, detail: Schema.String, due: Schema.NullOr(Schema.Number) })
export type Timer = typeof Timer.Type

/** The names of an agent's tools. */
export interface Tools {
  readonly create: string
  readonly remove: string
  readonly wake: string
  /** Whether a resume brings back the cron jobs of the session. */
  readonly restored: boolean
}

export interface Timers {
  /** Takes a tool call that has ended, now or in a replay. Returns whether it was a timer's. */
  readonly observe: (call: Call, last: Update, replayed: boolean) => boolean
  readonly turnEnded: () => void
  /** Those that the agent will have again after a resume. */
  readonly lasting: () => ReadonlyArray<Timer>
  readonly probe: Effect.Effect<ReadonlyArray<Finding>>
}

/**
 * A timer counts as fired once its agent has been left alone for this long after its time. That is measured on a clock
 * that stands still while the machine sleeps, so the agent has had its chance.
 */
const GRACE_MS = 10_000

const WAKE_UP = "wake-up"

const resultOf = ({ rawOutput, content }: Update): string =>
  [rawOutput, ...list(content).map((item) => fields(item.content).text)].flatMap((_) => text(_) ?? []).join("\n")

export const make: (tools: Tools, known: ReadonlyArray<Timer>, zone: string | undefined) => Effect.Effect<Timers> =
  Effect.fnUntraced(function* (tools, known, zone) {
    const clock = yield* Clock.Clock
    const timers = new Map(known.map((timer) => [timer.id, timer]))
    const overdueSince = new Map<Timer, number>()
    const add = (timer: Timer) => timers.set(timer.id, timer)

    const nextRun = (cron: string) =>
      Cron.parse(cron, zone).pipe(
        Result.flatMap((parsed) => Result.try(() => Cron.next(parsed, clock.currentTimeMillisUnsafe()).getTime())),
        Result.getOrNull,
      )

    const create = (asked: string | undefined, result: string, replayed: boolean) => {
      // Claude Code puts some schedules into words, and Qwen Code does not always show the input.
      const [, kind, id, shown] = /Scheduled (recurring|one-shot) \w+ (\S+) \((.+?)\)/.exec(result) ?? []
      const cron = asked ?? shown
      if (id === undefined || cron === undefined) return add({ id: "", detail: "a cron job", due: null })
      // The history does not say when a call was made, so it does not say whether a single run is still to come.
      if (replayed && kind !== "recurring") return timers
      return add({ id, detail: `cron job ${id} at "${cron}"`, due: kind === "recurring" ? null : nextRun(cron) })
    }

    const wake = (result: string) => {
      const seconds = Number(/\(in (\d+)s\)/.exec(result)?.[1] ?? 3600)
      const due = Math.max(clock.currentTimeMillisUnsafe() + seconds * 1000, timers.get(WAKE_UP)?.due ?? 0)
      add({ id: WAKE_UP, detail: `a wake-up at ${new Date(due).toISOString()}`, due })
    }

    return {
      observe: ({ name, input }, last, replayed) => {
        if (![tools.create, tools.remove, tools.wake].includes(name ?? "")) return false
        if (replayed && !tools.restored) return false
        const result = resultOf(last)
        // A job that the agent cannot delete by its id is one that it no longer has.
        if (name === tools.remove && /Cancelled job|No scheduled job|not found/.test(result)) {
          for (const id of timers.keys()) if (id !== "" && result.includes(id)) timers.delete(id)
        }
        if (last.status !== "completed") return true
        if (name === tools.create) create(text(input.cron), result, replayed)
        else if (name === tools.wake && input.stop === true) timers.delete(WAKE_UP)
        else if (name === tools.wake && !replayed) wake(result)
        return true
      },
      turnEnded: () => overdueSince.clear(),
      lasting: () => (tools.restored ? [...timers.values()].filter(({ id }) => id !== WAKE_UP) : []),
      probe: Effect.sync(() => {
        const elapsed = Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)
        for (const timer of timers.values()) {
          if (timer.due === null || timer.due > clock.currentTimeMillisUnsafe()) continue
          const since = overdueSince.get(timer) ?? elapsed
          overdueSince.set(timer, since)
          if (elapsed - since >= GRACE_MS) timers.delete(timer.id)
        }
        return Array.from(timers.values(), ({ detail }): Finding => ({ kind: "timer", detail }))
      }),
    }
  })
