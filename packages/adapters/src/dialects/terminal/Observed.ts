/** What an agent's screen, hooks and transcript have shown of its settings, and of what it keeps only in memory. All of it is pure. */
import type { Finding } from "@torpor/core/model/Blocker"
import type { Settings } from "@torpor/core/model/Thread"
import type * as Hooks from "./Hooks.ts"
import * as Prompt from "./Prompt.ts"
import type { Row } from "./Rows.ts"
import type { View } from "./Screen.ts"

export interface Observed {
  readonly settings: Settings
  /** The first effort that it showed, until the effort or the model changes. `null` from then on. */
  readonly firstEffort?: string | null
  /** The folders of the command line. The user may have declined to trust some. */
  readonly givenFolders: ReadonlyArray<string>
  readonly trustedFolders: ReadonlyArray<string>
  readonly timers: ReadonlyArray<Finding>
  readonly runsHooks?: boolean
  /** How many turns its hooks have reported, and how many of them its transcript has. */
  readonly turnsEnded: number
  readonly turnsSaved: number
  readonly hasStashedDraft?: boolean
  readonly mayBeRewound?: boolean
  readonly wasAllowedByHook?: boolean
  readonly hasEditedPermissions?: boolean
}

export const initial = (known: Pick<Observed, "settings" | "givenFolders" | "trustedFolders">): Observed => ({
  ...known,
  timers: [],
  turnsEnded: 0,
  turnsSaved: 0,
})

const withSettings = (seen: Observed, settings: Settings): Observed => ({
  ...seen,
  settings: { ...seen.settings, ...settings },
})

/** `opusplan` stands for two models, and a name such as `opus[1m]` for a context size too. A resolved id would lose that. */
const withModel = (seen: Observed, resolved: string | undefined, asked = seen.settings.model): Observed => {
  const model = asked !== undefined && /^opusplan|\[/.test(asked) ? asked : resolved
  return model === undefined ? seen : withSettings(seen, { model })
}

const withEffort = (seen: Observed, thinking: string): Observed => ({
  ...withSettings(seen, { thinking }),
  firstEffort: seen.firstEffort === undefined || seen.firstEffort === thinking ? thinking : null,
})

const trusting = (seen: Observed, folders: ReadonlyArray<string>): Observed => ({
  ...seen,
  trustedFolders: [...new Set([...seen.trustedFolders, ...folders])],
})

export const onEvent = (seen: Observed, event: Hooks.Event): Observed => {
  switch (event.hook_event_name) {
    case "SessionStart":
      return { ...withModel(seen, event.model), runsHooks: true }
    case "PostModelSwitch": {
      const asked = event.source === "auto" ? seen.settings.model : (event.requested_model ?? "")
      return { ...withModel(seen, event.to_model, asked), firstEffort: null }
    }
    case "DirectoryAdded":
      return trusting(seen, [event.directory])
    case "Stop": {
      const timers = event.session_crons?.map(({ id, schedule }): Finding => ({
        kind: "timer",
        detail: `cron job ${id} at "${schedule}"`,
      }))
      // A skill may have another model for its own turn, so this one counts only where none is known.
      const known = seen.settings.model === undefined ? withModel(seen, event.model) : seen
      return { ...known, timers: timers ?? [], turnsEnded: seen.turnsEnded + (event.stop_hook_active ? 0 : 1) }
    }
  }
}

export const onRow = (seen: Observed, row: Row): Observed => {
  switch (row._tag) {
    case "Prompt":
      return row.text === "/permissions" ? { ...seen, hasEditedPermissions: true } : seen
    case "Message":
      return { ...seen, mayBeRewound: false, hasStashedDraft: false }
    case "Effort":
      return { ...withEffort(seen, row.effort), firstEffort: null }
    case "Mode":
      return withSettings(seen, { permissionMode: row.mode })
    case "Folders": {
      const { folders } = row
      return trusting(
        seen,
        seen.givenFolders.filter((folder) => Array.isArray(folders) && folders.includes(folder)),
      )
    }
    case "TurnEnded":
      return { ...seen, turnsSaved: Math.max(seen.turnsSaved + 1, seen.turnsEnded) }
    case "AllowedByHook":
      return { ...seen, wasAllowedByHook: true }
    default:
      return seen
  }
}

export const onView = (seen: Observed, view: View): Observed => {
  const prompt = Prompt.read(view)
  if (prompt === undefined) return Prompt.offersRewind(view) ? { ...seen, mayBeRewound: true } : seen
  const { permissionMode, effort } = prompt
  return {
    ...withSettings(effort === undefined ? seen : withEffort(seen, effort), permissionMode ? { permissionMode } : {}),
    // Another notice may hide that of a stash. The next message puts the stash back in the prompt.
    hasStashedDraft: prompt.hasStashedDraft || seen.hasStashedDraft,
  }
}
