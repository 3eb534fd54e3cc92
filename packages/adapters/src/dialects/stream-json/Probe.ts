/** Reads what Claude Code is doing from the answer to a repeated `initialize`, which changes nothing. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AdapterError } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Files from "../../files/Files.ts"
import * as Wire from "./Wire.ts"

/** The work that the stream has named. The probe only counts it. */
export interface Seen {
  tasks: ReadonlyArray<Wire.Task>
  /** The event of each running hook, by its id. */
  readonly hooks: Map<string, string>
}

const isWorkInFlight = Schema.is(Wire.WorkInFlight)

const unknown = (detail: string): Finding => ({ kind: "unknown", detail })

const ofTask = ({ task_id, task_type, description = task_id, start_time }: Wire.Task): Finding => ({
  kind: task_type?.endsWith("_agent") ? "subagent" : "background-task",
  detail: description,
  since: start_time,
})

const ofTimer = ({ id, schedule, loop }: Wire.Fields): Finding => ({
  kind: "timer",
  detail: `${loop ? "wake-up" : "cron job"} ${String(id)} at "${String(schedule)}"`,
})

export const findings = (answer: Wire.Fields, seen: Seen): ReadonlyArray<Finding> => {
  const { session_state: state, work_in_flight: work } = answer
  const found = seen.tasks.map(ofTask)
  if (typeof state !== "string") return [...found, unknown("Claude Code does not report session_state")]
  if (!isWorkInFlight(work)) return [...found, unknown("Claude Code does not report all of work_in_flight")]

  if (found.length === 0 && work.background_tasks > 0) {
    found.push({ kind: "background-task", detail: `${work.background_tasks} task(s)` })
  }
  if (work.busy) for (const event of seen.hooks.values()) found.push({ kind: "hook", detail: `a ${event} hook` })
  if (found.length === 0 && (work.busy || state !== "idle")) found.push({ kind: "tool", detail: "Claude Code is busy" })

  const timers = work.session_cron_list?.map(ofTimer) ?? []
  if (timers.length < work.session_crons) timers.push({ kind: "timer", detail: `${work.session_crons} timer(s)` })

  // A later version may count a new kind of work.
  const unfamiliar = Object.entries<unknown>(work)
    .filter(([name, value]) => !(name in Wire.WorkInFlight.fields) && (Array.isArray(value) ? value.length > 0 : value))
    .map(([name]) => unknown(`Claude Code reports work of an unfamiliar kind: ${name}`))
  return [...found, ...timers, ...unfamiliar]
}

export const unsaved = (checkSaved: Effect.Effect<void, AdapterError>): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.match(checkSaved, { onSuccess: () => [], onFailure: ({ message }) => [{ kind: "unsaved", detail: message }] })

const readSchedule = Files.reader(Schema.Struct({ tasks: Schema.Array(Wire.Fields) }))
const readLock = Files.reader(Schema.Struct({ pid: Schema.Int }))

/**
 * Durable cron jobs are in a file of the project, and in no probe. They fire only while a process runs. One that another
 * session made counts only for the process that holds the scheduler's lock.
 */
export const durableTimers = (cwd: string, sessionId: string, pid: unknown): ReadonlyArray<Finding> => {
  const file = join(cwd, ".claude", "scheduled_tasks.json")
  if (!existsSync(file)) return []
  const schedule = readSchedule(file)
  if (schedule === undefined) return [unknown(`${file} cannot be read`)]
  const schedules = readLock(join(cwd, ".claude", "scheduled_tasks.lock"))?.pid === pid
  return schedule.tasks
    .filter(
      ({ createdBySessionId = sessionId, createdByPid }) =>
        schedules || createdBySessionId === sessionId || createdByPid === pid,
    )
    .map(({ id, cron, createdAt }) => ({
      kind: "timer",
      detail: `durable cron job ${String(id)} at "${String(cron)}"`,
      since: typeof createdAt === "number" ? createdAt : undefined,
    }))
}
