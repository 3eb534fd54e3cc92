/** What Qwen Code's model may rely on that a resume does not bring back. */
import type { Signal } from "@torpor/core/adapter/Adapter"
import { type Fields, fields, text } from "@torpor/core/wire/Fields"

/** Qwen Code changes only a file that the model has read or written with one of these, in the same process. */
const FILE_TOOLS: ReadonlyArray<unknown> = ["read_file", "write_file", "edit", "notebook_edit"]

/** Any other tool may call on an MCP server unseen, as a subagent does. */
const LOCAL_TOOLS = [...FILE_TOOLS, "run_shell_command", "glob", "grep_search", "list_directory", "tool_search"]

const filesRead: Signal = {
  _tag: "Relies",
  subject: "files read",
  ifLost: "The record of the files that you have read is gone, so read a file again before you edit or overwrite it.",
}

export const unseenUse: Signal = { _tag: "UsedServer", name: null }

/** Qwen Code saves only the text of a message. */
export const attachments: Signal = {
  _tag: "Relies",
  subject: "attachments",
  ifLost:
    "The files and images that the user attached to earlier messages are no longer in this conversation. If you need one, read it again or ask for it.",
}

/** Qwen Code saves a command as the user typed it, without the instructions that it stood for. */
export const command = (name: string): Signal => ({
  _tag: "Relies",
  subject: `command ${name}`,
  ifLost: `The instructions that the command ${name} gave you are no longer in this conversation. If you still need them and it is a skill, load it again.`,
})

export const ofToolCall = (update: Fields): Signal | undefined => {
  const { serverId, toolName } = fields(update._meta)
  if (update.status === "completed" && FILE_TOOLS.includes(toolName)) return filesRead
  if (update.status !== "in_progress" || LOCAL_TOOLS.includes(toolName)) return undefined
  return { _tag: "UsedServer", name: text(serverId) ?? null }
}
