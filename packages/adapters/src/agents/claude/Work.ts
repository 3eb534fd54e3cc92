/** What Claude Code does between turns: background tasks, hooks and durable timers. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { isNumber } from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import { Fields, list, text } from "@torpor/core/wire/Fields"
import * as Files from "../../files/Files.ts"

export interface Work {
  /** Takes any of Claude Code's messages. */
  readonly receive: (message: Fields) => void
  readonly taskIds: () => ReadonlyArray<unknown>
  readonly tasks: () => ReadonlyArray<Finding>
  readonly hooks: () => ReadonlyArray<Finding>
  /** For a process that was replaced, and will never tell of their end. */
  readonly forgetHooks: () => void
}

const ofTask = ({ task_id, task_type, description, start_time }: Fields): Finding => ({
  kind: text(task_type)?.endsWith("_agent") ? "subagent" : "background-task",
  detail: text(description ?? task_id) ?? "a task",
  since: isNumber(start_time) ? start_time : undefined,
})

export const make = (emit: Launch["emit"]): Work => {
  let tasks: ReadonlyArray<Fields> = []
  /** The event of each running hook, by its id. */
  const hooks = new Map<unknown, string>()
  const taskIds = () => tasks.map(({ task_id }) => task_id)

  return {
    receive: (message) => {
      const { subtype, hook_id, hook_event } = message
      if (subtype === "hook_started") hooks.set(hook_id, String(hook_event))
      if (subtype === "hook_response" && hooks.delete(hook_id)) emit({ _tag: "WorkChanged" })
      if (subtype !== "background_tasks_changed") return
      // Each probe is followed by the same list again, which is no activity.
      const before = JSON.stringify(taskIds())
      tasks = list(message.tasks)
      if (JSON.stringify(taskIds()) !== before) emit({ _tag: "WorkChanged" })
    },
    taskIds,
    tasks: () => tasks.map(ofTask),
    hooks: () => Array.from(hooks.values(), (event) => ({ kind: "hook", detail: `a ${event} hook` })),
    forgetHooks: () => hooks.clear(),
  }
}

const readSchedule = Files.reader(Schema.Struct({ tasks: Schema.Array(Fields) }))
const readLock = Files.reader(Schema.Struct({ pid: Schema.Int }))

/**
 * Durable cron jobs are in a file of the project, and in no probe. They fire only while a process runs. One that another
 * session made counts only for the process that holds the scheduler's lock.
 */
export const durableTimers = (cwd: string, sessionId: string, pid: unknown): ReadonlyArray<Finding> => {
  const file = join(cwd, ".claude", "scheduled_tasks.json")
  if (!existsSync(file)) return []
  const schedule = readSchedule(file)
  if (schedule === undefined) return [{ kind: "unknown", detail: `${file} cannot be read` }]
  const schedules = readLock(join(cwd, ".claude", "scheduled_tasks.lock"))?.pid === pid
  return schedule.tasks
    .filter(
      ({ createdBySessionId = sessionId, createdByPid }) =>
        schedules || createdBySessionId === sessionId || createdByPid === pid,
    )
    .map(({ id, cron, createdAt }) => ({
      kind: "timer",
      detail: `durable cron job ${String(id)} at "${String(cron)}"`,
      since: isNumber(createdAt) ? createdAt : undefined,
    }))
}
