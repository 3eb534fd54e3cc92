/**
 * A session's settings as ACP shows them: a list of config options, and the older `modes` and `models`. An agent may
 * show one setting in both ways. All of this is pure.
 */
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Update } from "@torpor/core/model/Event"
import { settingNames, type Settings } from "@torpor/core/model/Thread"
import { Fields, fields, list, text } from "./Wire.ts"

/** The part of a session's setup response that holds them, in the agent's own words. */
export const Controls = Fields
export type Controls = Fields

export const Value = Schema.Union([Schema.String, Schema.Boolean])
export type Value = typeof Value.Type

export type Name = keyof Settings

export interface Change {
  readonly method: string
  readonly params: Fields
}

const categories = { model: "model", thinking: "thought_level", permissionMode: "mode" } as const

/** The older form of a setting. */
interface Plain {
  readonly state: string
  readonly current: string
  readonly available: string
  /** The id's name in the list, and in the request. */
  readonly id: string
  readonly param: string
  readonly method: string
}

const plains: { readonly [N in Name]?: Plain } = {
  model: {
    state: "models",
    current: "currentModelId",
    available: "availableModels",
    id: "modelId",
    param: "modelId",
    method: "session/set_model",
  },
  permissionMode: {
    state: "modes",
    current: "currentModeId",
    available: "availableModes",
    id: "id",
    param: "modeId",
    method: "session/set_mode",
  },
}

const SET_OPTION = "session/set_config_option"

export const isChange = (method: string): boolean =>
  method === SET_OPTION || Object.values(plains).some((plain) => plain.method === method)

const idOf = (option: Fields): string => text(option.id ?? option.configId) ?? ""

const optionFor = (controls: Controls, name: Name): Fields | undefined =>
  list(controls.configOptions).find(
    ({ category, currentValue }) => category === categories[name] && Predicate.isString(currentValue),
  )

const plainFor = (controls: Controls, name: Name): Plain | undefined => {
  const plain = plains[name]
  return plain !== undefined && Predicate.isObject(controls[plain.state]) ? plain : undefined
}

const plainValues = (controls: Controls, plain: Plain): ReadonlyArray<string> =>
  list(fields(controls[plain.state])[plain.available]).flatMap((entry) => text(entry[plain.id]) ?? [])

/** The values that the agent lists for a setting. */
export const offered = (controls: Controls, name: Name): ReadonlyArray<string> => {
  const option = optionFor(controls, name)
  const plain = plainFor(controls, name)
  if (option === undefined) return plain === undefined ? [] : plainValues(controls, plain)
  return list(option.options)
    .flatMap((entry) => ("group" in entry ? list(entry.options) : [entry]))
    .flatMap(({ value }) => text(value) ?? [])
}

export const settings = (controls: Controls): Settings => {
  const current = (name: Name) => {
    const plain = plainFor(controls, name)
    return text(optionFor(controls, name)?.currentValue ?? (plain && fields(controls[plain.state])[plain.current]))
  }
  return Object.fromEntries(settingNames.map((name) => [name, current(name)]).filter(([, value]) => value))
}

/** The options that are none of Torpor's three settings, such as a fast mode, by their ids. */
export const extras = (controls: Controls): Readonly<Record<string, Value>> => {
  const named = settingNames.map((name) => optionFor(controls, name))
  const others = list(controls.configOptions).filter((option) => !named.includes(option))
  return Record.filter(
    Record.fromIterableWith(others, (option) => [idOf(option), option.currentValue]),
    Schema.is(Value),
  )
}

/** A value in the form that an option has now. To a client that takes no booleans, agents offer `on` and `off`. */
export const like = (current: Value | undefined, value: Value): Value => {
  if (Predicate.isBoolean(current)) return value === true || value === "on"
  return Predicate.isBoolean(value) ? (value ? "on" : "off") : value
}

/** Where an agent has options, its older list of models may name a model together with a thinking level. */
const paired = ({ model, thinking }: Settings): string => `${model}[${thinking}]`

/** The controls as they read once these settings are in force, in both forms. */
export const showing = (controls: Controls, values: Settings): Controls => {
  const now = { ...settings(controls), ...values }
  return settingNames.reduce((controls, name) => {
    const value = now[name]
    const option = optionFor(controls, name)
    const plain = plainFor(controls, name)
    if (value === undefined) return controls
    const options = list(controls.configOptions).map((_) => (_ === option ? { ..._, currentValue: value } : _))
    const id = plain && option ? plainValues(controls, plain).find((id) => id === value || id === paired(now)) : value
    return {
      ...controls,
      ...(option && { configOptions: options }),
      ...(plain && id && { [plain.state]: { ...fields(controls[plain.state]), [plain.current]: id } }),
    }
  }, controls)
}

/** Takes in whatever controls a response or an update carries. */
export const merge = (controls: Controls, news: Fields): Controls => {
  const carried = Record.filter(Struct.pick(news, ["configOptions", "modes", "models"]), Predicate.isNotNullish)
  return showing({ ...controls, ...carried }, settings(carried))
}

/** The controls after an update, if it is one that changes them. */
export const updated = (controls: Controls, update: Update): Controls | undefined => {
  if (update.sessionUpdate === "config_option_update") return merge(controls, update)
  const permissionMode = update.sessionUpdate === "current_mode_update" ? text(update.currentModeId) : undefined
  return permissionMode === undefined ? undefined : showing(controls, { permissionMode })
}

/** The setting that a request changes, if it is one of the three and the agent lists the value. */
export const asked = (controls: Controls, { method, params }: Change): Settings | undefined => {
  for (const name of settingNames) {
    const option = optionFor(controls, name)
    const plain = plains[name]
    const byOption = method === SET_OPTION && option !== undefined && params.configId === idOf(option)
    const value = text(byOption ? params.value : method === plain?.method ? params[plain.param] : undefined)
    if (value !== undefined && offered(controls, name).includes(value)) return { [name]: value }
  }
  const [, model, thinking] = /^(.+)\[(.+)\]$/.exec(text(params.modelId) ?? "") ?? []
  const isPair = method === plains.model?.method && model && thinking && offered(controls, "model").includes(model)
  return isPair ? { model, thinking } : undefined
}

/** The controls with the values that a request to open the session names. */
export const opening = (controls: Controls, { configOptions }: Fields): Controls => {
  const asked = new Map(list(configOptions).map(({ configId, value }) => [configId, value]))
  const options = list(controls.configOptions).map((_) => ({
    ..._,
    currentValue: asked.get(idOf(_)) ?? _.currentValue,
  }))
  return asked.size === 0 ? controls : merge(controls, { configOptions: options })
}

/** Whether such a request changes only the three settings, and to values that the agent lists. */
export const canRecord = (controls: Controls, { configOptions }: Fields): boolean =>
  list(configOptions).every(
    (params) =>
      extras(controls)[text(params.configId) ?? ""] === params.value || asked(controls, { method: SET_OPTION, params }),
  )

/** The agent's answer to a change that leaves the controls so. */
export const answer = (controls: Controls, { method }: Change): Fields =>
  method === SET_OPTION ? Struct.pick(controls, ["configOptions"]) : {}

export const setOption = (configId: string, value: Value, version: 1 | 2): Change => ({
  method: SET_OPTION,
  params: { configId, value, ...(Predicate.isBoolean(value) ? { type: "boolean" } : version === 2 && { type: "id" }) },
})

/** The request that changes a setting, if the agent has it. */
export const set = (controls: Controls, name: Name, value: string, version: 1 | 2): Change | undefined => {
  const option = optionFor(controls, name)
  const plain = plainFor(controls, name)
  if (option !== undefined) return setOption(idOf(option), value, version)
  return plain && { method: plain.method, params: { [plain.param]: value } }
}
