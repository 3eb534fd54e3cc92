/** Reads what Claude Code is doing from the answer to a repeated `initialize`, which changes nothing. */
import * as Schema from "effect/Schema"
import type { Finding } from "@torpor/core/model/Blocker"
import { Fields } from "@torpor/core/wire/Fields"
import type { Work } from "../../agents/claude/Work.ts"

const WorkInFlight = Schema.Struct({
  busy: Schema.Boolean,
  background_tasks: Schema.Number,
  session_crons: Schema.Number,
  session_cron_list: Schema.optionalKey(Schema.Array(Fields)),
})
const isWorkInFlight = Schema.is(WorkInFlight)

const unknown = (detail: string): Finding => ({ kind: "unknown", detail })

const ofTimer = ({ id, schedule, loop }: Fields): Finding => ({
  kind: "timer",
  detail: `${loop ? "wake-up" : "cron job"} ${String(id)} at "${String(schedule)}"`,
})

export const findings = (answer: Fields, seen: Work): ReadonlyArray<Finding> => {
  const { session_state: state, work_in_flight: work } = answer
  const found = [...seen.tasks()]
  if (typeof state !== "string") return [...found, unknown("Claude Code does not report session_state")]
  if (!isWorkInFlight(work)) return [...found, unknown("Claude Code does not report all of work_in_flight")]

  if (found.length === 0 && work.background_tasks > 0) {
    found.push({ kind: "background-task", detail: `${work.background_tasks} task(s)` })
  }
  if (work.busy) found.push(...seen.hooks())
  if (found.length === 0 && (work.busy || state !== "idle")) found.push({ kind: "tool", detail: "Claude Code is busy" })

  const timers = work.session_cron_list?.map(ofTimer) ?? []
  if (timers.length < work.session_crons) timers.push({ kind: "timer", detail: `${work.session_crons} timer(s)` })

  // A later version may count a new kind of work.
  const unfamiliar = Object.entries<unknown>(work)
    .filter(([name, value]) => !(name in WorkInFlight.fields) && (Array.isArray(value) ? value.length > 0 : value))
    .map(([name]) => unknown(`Claude Code reports work of an unfamiliar kind: ${name}`))
  return [...found, ...timers, ...unfamiliar]
}
