/** How the twin test makes an agent do what not every agent can. */
import type { Settings } from "@torpor/core/model/Thread"

/**
 * Each string is a message to send, which the mock model turns into a tool call where it says so. In a message, `{cwd}`
 * stands for the workspace. Without any of these, an agent gets the steps that need only a shell and MCP servers.
 */
export interface Abilities {
  /** Whether its adapter names each MCP server that it uses. If so, the model must be told of their restart. */
  readonly namesServers?: boolean
  /** Its own tools for files. The paths are absolute. */
  readonly files?: {
    readonly read: (path: string) => string
    readonly edit: (path: string, from: string, to: string) => string
    readonly write: (path: string, text: string) => string
  }
  /** The settings that a user may change. By default, those of the subject. */
  readonly settings?: Settings
  /** The permission modes that a user may pick. */
  readonly modes?: ReadonlyArray<string>
  /** How the model enters plan mode and leaves it, and a mode other than the default to enter it from. */
  readonly plan?: { readonly from: string; readonly enter: string; readonly leave: string }
  /** How the model enters a git worktree and leaves it. */
  readonly worktree?: { readonly enter: string; readonly leave: string }
  /** Slash commands, such as those that change the model. */
  readonly commands?: ReadonlyArray<string>
  /** Uses the skill `greet` of the sandbox's plugin. */
  readonly skill?: string
  /** Starts a subagent. If it runs in the background, its task must be `errand for later`. */
  readonly subagent?: string
  readonly compact?: string
  /**
   * What it keeps while it is loaded and forgets at a resume, so that the model must be told: the folder of a `cd`, which
   * files it has read and may change, or the instructions that a slash command stood for.
   */
  readonly forgets?: ReadonlyArray<"folder" | "reads" | "commands">
}

/** The model answers this only once the turn is over, so that both twins hear of the result at the same point. */
export const LATER = "errand for later"
