/** How Claude Code is told its settings, and how it reports them. `thinking` is its effort level. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import { AdapterError, type Session } from "@torpor/core/adapter/Adapter"
import type { Settings } from "@torpor/core/model/Thread"
import { type Fields, fields } from "@torpor/core/wire/Fields"
import * as PlanMode from "../../agents/claude/PlanMode.ts"
import { atLastTurn } from "../../agents/claude/Checkpoint.ts"
import type { Control } from "./Control.ts"

const modes = ["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"]

/** Claude Code would ignore an unknown effort level. It takes any model name. */
const choices = [
  ["thinking", "thinking level", ["low", "medium", "high", "xhigh", "max"]],
  ["permissionMode", "permission mode", modes],
] as const

export const validate = (settings: Settings): Effect.Effect<void, AdapterError> => {
  for (const [name, label, values] of choices) {
    const value = settings[name]
    if (value === undefined || values.some((known) => known === value)) continue
    const message = `Claude Code has no ${label} "${value}". Choose from ${values.join(", ")}`
    return Effect.fail(new AdapterError({ kind: "invalid", message }))
  }
  return Effect.void
}

/**
 * The settings that a session's agent starts with, and the changes that it is then given, one after the other. Claude
 * Code tells its model of a change that it sees, and not of one that it was started with.
 */
export const start = (session: Session): { readonly settings: Settings; readonly changes: ReadonlyArray<Settings> } => {
  const { model, permissionMode } = session.settings
  const last = session.resume === null ? {} : atLastTurn(session)
  const previous = modes.find((mode) => mode === session.previousMode)
  const [firstMode, ...laterModes] =
    permissionMode === undefined ? [] : PlanMode.route({ now: permissionMode, previous, atLastTurn: last.mode })
  const firstModel = model && (last.model ?? model)
  return {
    settings: { ...session.settings, ...Rec.filter({ model: firstModel, permissionMode: firstMode }, isValue) },
    changes: [...(firstModel === model ? [] : [{ model }]), ...laterModes.map((mode) => ({ permissionMode: mode }))],
  }
}

/** The flag that allows a later bypass is never passed: no thread that did not ask for it should have it in reach. */
const NO_LATER_BYPASS =
  "Claude Code takes bypassPermissions only as it starts. Run `torpor unload`, then set the mode again"

const setMode = (control: Control, mode: string) =>
  Effect.catchIf(
    control.request("set_permission_mode", { mode }),
    ({ kind }) => mode === "bypassPermissions" && kind === "invalid",
    () => new AdapterError({ kind: "invalid", message: NO_LATER_BYPASS }),
  )

/** Changes the settings of a running agent. */
export const apply: (control: Control, settings: Settings) => Effect.Effect<void, AdapterError> = Effect.fnUntraced(
  function* (control, settings) {
    const { model, thinking, permissionMode } = settings
    yield* validate(settings)
    if (permissionMode) yield* setMode(control, permissionMode)
    if (model) yield* control.request("set_model", { model })
    if (thinking) yield* control.request("apply_flag_settings", { settings: { effortLevel: thinking } })
  },
)

const isValue = (value: unknown): value is string => Predicate.isString(value) && value !== ""

/**
 * The model and effort in an answer to `get_settings`. A model that takes no effort level reports none. `opusplan` stands
 * for two models and is reported as one of them, so it is kept if that is what was `asked` for.
 */
export const applied = (answer: Fields, asked: unknown): Settings => {
  if (answer.applied === undefined) return {}
  const { model, effort } = fields(answer.applied)
  return Rec.filter({ model: String(asked).startsWith("opusplan") ? asked : model, thinking: effort }, isValue)
}

/** A reported permission mode. `manual` is another name for `default`, and is kept if that is what was asked for. */
export const mode = (reported: unknown, asked: Settings): Settings => {
  if (!isValue(reported)) return {}
  return { permissionMode: reported === "default" && asked.permissionMode === "manual" ? "manual" : reported }
}
