/** Decides which of a process's lines the client gets, so that it sees one Claude Code that never stopped. */
import { type Fields, fields } from "@torpor/core/wire/Fields"
import { isOwn } from "@torpor/core/wire/Pending"
import * as Transcript from "../../../agents/claude/Transcript.ts"
import type { Context } from "./Context.ts"
import { withoutNotice } from "./Frames.ts"
import { wantsStateFrames } from "./Start.ts"

/**
 * Why a process writes what it writes. While it wakes or closes, its frames echo Torpor's doing, or the hooks that this fires.
 * It may also be running a message that somebody else had left in the thread's queue.
 */
export type Stage = "waking" | "serving" | "serving another" | "closing"

/** Writes a result under the next number. Each process counts its own from zero. */
export const writeResult = ({ client, carried }: Context, result: Fields): void => {
  client.write(JSON.stringify("result_index" in result ? { ...result, result_index: carried.results++ } : result))
  carried.hasFailed = result.is_error === true
}

/** Makes the handler of one process's lines. */
export const make = (context: Context): ((frame: Fields, line: string, stage: Stage) => void) => {
  const { client, start } = context
  let shownTasks = "[]"
  let followsProbe = false

  /** The answer to a probe is followed by the list of tasks that the client has already. */
  const isEcho = (tasks: string) => {
    const isRepeated = followsProbe && tasks === shownTasks
    shownTasks = tasks
    followsProbe = false
    return isRepeated
  }

  const isShown = (frame: Fields, stage: Stage): boolean => {
    if (frame.type === "control_response") {
      const { request_id, response } = fields(frame.response)
      if ("session_state" in fields(response)) followsProbe = isOwn(request_id)
      return !isOwn(request_id)
    }
    if (frame.type === "command_lifecycle" && Transcript.isOurs(String(frame.command_uuid))) return false
    if (frame.subtype === "session_state_changed") return wantsStateFrames(start)
    if (frame.subtype === "background_tasks_changed") return !isEcho(JSON.stringify(frame.tasks))
    // The SDK fills a `sessionStore` from these, and needs every row.
    if (frame.type === "transcript_mirror") return true
    // A waking process needs the client's own hooks and MCP servers.
    return stage === "serving" || (stage !== "closing" && String(frame.type).startsWith("control_"))
  }

  return (frame, line, stage) => {
    if (!isShown(frame, stage)) return
    if (frame.type === "result") writeResult(context, frame)
    else client.write(frame.type === "user" ? withoutNotice(frame, line, context.lastPrompt) : line)
  }
}
