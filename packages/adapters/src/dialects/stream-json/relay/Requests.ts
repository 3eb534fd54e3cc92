/** What each control request of the client's means for an unload. One that is not listed here keeps the agent loaded. */
import type { Message } from "@torpor/core/relay/Message"
import { text } from "@torpor/core/wire/Fields"

const names = (all: string) => all.split(/\s+/)

/** Reads that cost Claude Code nothing. They are made before each unload, so that the client's own need no wake. */
export const cheapReads: ReadonlyArray<string> = names(`mcp_status get_settings get_status list_models
  list_permission_rules get_hooks_listing get_session_cost get_binary_version`)

/** Reads that may call a server. Each is made before an unload only once the client has made it. */
const costlyReads = names("get_context_usage get_usage")

/** These leave nothing in the process, or only what the thread's record or a file holds too. */
const leaveNothing = names(`initialize interrupt end_session set_model set_permission_mode apply_flag_settings
  rewind_files rename_session generate_session_title update_settings reload_skills reload_output_styles
  mcp_message mcp_call mcp_reconnect mcp_read_resource mcp_clear_auth stop_task background_tasks get_task_output
  cancel_async_message update_queued_message side_question prompt_draft_activity file_suggestions read_file
  export_conversation get_plan get_memory_dialog get_sandbox_dialog get_skills_dialog get_chrome_dialog
  get_chrome_browsers get_spend_tags message_rated submit_feedback submit_survey_feedback`)

/**
 * Setters that each wake repeats. A later one replaces an earlier one that has the same value in the parameter `key`. With
 * `mayBeGone`, the server or the file may no longer be there by then, and so there is nothing to set.
 */
const setters: Partial<Record<string, { readonly key?: string; readonly mayBeGone?: true }>> = {
  set_max_thinking_tokens: {},
  set_prompt_suggestions_paused: {},
  set_has_subscribers: {},
  set_color: {},
  mcp_set_servers: {},
  mcp_toggle: { key: "serverName", mayBeGone: true },
  set_mcp_permission_mode_override: { key: "serverName" },
  seed_read_state: { key: "path", mayBeGone: true },
}

export const isRead = ({ method }: Message): boolean => cheapReads.includes(method) || costlyReads.includes(method)

/** The subject under which the handshake keeps a setter. */
export const subjectOf = ({ method, params }: Message): string | undefined => {
  const setter = setters[method]
  return setter && `${method} ${text(setter.key && params[setter.key]) ?? ""}`
}

export const mayFailAtWake = ({ method }: Message): boolean => setters[method]?.mayBeGone === true

export const leavesNothing = ({ method, params }: Message): boolean =>
  leaveNothing.includes(method) || (method === "reload_plugins" && params.add_plugins === undefined)
