/** What keeps a tab's agent loaded. All of it is pure. */
import type { Finding, Kind } from "@torpor/core/model/Blocker"
import * as Arguments from "../../agents/claude/Arguments.ts"
import type { Observed } from "./Observed.ts"
import type { Prompt } from "./Prompt.ts"
import type { Status } from "./Ui.ts"

export interface Facts {
  readonly status: Status | undefined
  readonly prompt: Prompt | undefined
  readonly seen: Observed
  readonly given: Arguments.Arguments
  readonly isInTurn: boolean
  /** Whether the session has left the thread's folder, as for a worktree. */
  readonly hasMoved: boolean
  /** The text of the user's key bindings. */
  readonly keyBindings: string
}

type Check = readonly [holds: unknown, kind: Kind, detail: string]

const ofStatus = ({ status, isInTurn }: Facts): ReadonlyArray<Check> => {
  if (status === undefined) return [[true, "unknown", "Claude Code is not in its list of live sessions yet"]]
  const isFamiliar = ["idle", "busy", "shell", "waiting"].includes(status.status ?? "")
  return [
    [status.status === "busy" && !isInTurn, "subagent", "Claude Code is busy in the background"],
    [status.status === "shell", "background-task", "a shell runs in the background"],
    [status.status === "waiting", "dialog", `Claude Code waits for you (${status.waitingFor ?? "a dialog"})`],
    [!isFamiliar, "unknown", `Claude Code reports an unfamiliar status: ${status.status}`],
    [status.parkedJobId, "not-resumable", "the conversation was moved to the background"],
    [status.bridgeSessionId, "not-resumable", "Remote Control is on"],
  ]
}

const ofScreen = ({ status, prompt, seen }: Facts): ReadonlyArray<Check> => {
  if (prompt === undefined)
    return [[status?.status !== "waiting", "unknown", "the screen does not show the usual prompt"]]
  return [
    [prompt.hasDraft, "draft", "the prompt has text that is not sent"],
    [seen.hasStashedDraft, "draft", "a draft is stashed"],
    [prompt.isScrolledBack, "not-resumable", "the conversation is scrolled back"],
    [!prompt.hasDraft && !prompt.permissionMode, "unknown", "the screen does not show the permission mode"],
  ]
}

const ofSession = ({ seen, given, isInTurn, hasMoved, keyBindings }: Facts): ReadonlyArray<Check> => {
  const hasGrants = Arguments.has(given, "--allowed-tools", "--add-dir") || seen.trustedFolders.length > 0
  return [
    [!seen.runsHooks, "unknown", "Torpor's hooks have not run, so the model and timers are not known"],
    [!isInTurn && seen.turnsEnded > seen.turnsSaved, "unsaved", "the last turn is not in Claude Code's transcript"],
    [seen.mayBeRewound, "not-resumable", "a rewind is saved only with the next message"],
    [
      seen.wasAllowedByHook,
      "not-resumable",
      "a hook answered a permission prompt, and may have added rules to this session",
    ],
    [
      seen.hasEditedPermissions && hasGrants,
      "not-resumable",
      "/permissions may have taken back what a wake would allow again",
    ],
    // Its exit would remove a worktree that has no changes.
    [
      hasMoved || Arguments.has(given, "--worktree"),
      "not-resumable",
      "the session works in a worktree or another folder",
    ],
    [Arguments.has(given, "--remote-control", "--channels"), "not-resumable", "it takes messages from elsewhere"],
    [
      /ctrl\+d"/i.test(keyBindings) && !/ctrl\+d"\s*:\s*"app:exit"/i.test(keyBindings),
      "unknown",
      "Ctrl+D is bound to something else",
    ],
  ]
}

export const findings = (facts: Facts): ReadonlyArray<Finding> => [
  ...[...ofStatus(facts), ...ofScreen(facts), ...ofSession(facts)].flatMap(([holds, kind, detail]) =>
    holds ? [{ kind, detail }] : [],
  ),
  ...facts.seen.timers,
]
