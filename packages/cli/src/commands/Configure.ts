import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { closest } from "fastest-levenshtein"
import * as Agents from "@torpor/adapters/Agents"
import type { Values } from "@torpor/core/config/Config"
import * as ConfigEdit from "@torpor/core/config/ConfigEdit"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import * as Keys from "@torpor/core/config/Keys"
import { invalid } from "@torpor/core/model/TorporError"
import { type Handler, readConfig } from "../Connect.ts"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"

const { bold, dim } = Text.styles(process.stdout)

/** The values with the defaults that only the adapters know: each agent's command, and the allowlist. */
export const effective = (values: Values): Values => {
  const builtins = Record.map(Object.fromEntries(Agents.builtins), ({ command }) => ({ command }))
  const agents = Record.union(builtins, values.agents, (builtin, own) => ({ ...builtin, ...own }))
  const proven = Object.keys(agents).filter(
    (name) => Agents.builtins.get(name)?.proven || values.agents[name]?.idleEvidence === "processes",
  )
  const { idleUnload, ...rest } = values.executionConnections
  const adapterAllowlist = idleUnload.adapterAllowlist ?? proven
  return { ...values, executionConnections: { idleUnload: { ...idleUnload, adapterAllowlist }, ...rest }, agents }
}

/** Only a warning, since an agent that an editor wraps may go by a name that the config does not have. */
const readAndWarn = Effect.tap(readConfig(true), ({ values }) => {
  const known = Object.keys(effective(values).agents)
  const stranger = values.executionConnections.idleUnload.adapterAllowlist?.find((name) => !known.includes(name))
  return stranger === undefined
    ? Effect.void
    : Output.complain(
        `warning: adapterAllowlist has "${stranger}", which is no agent (the nearest is ${closest(stranger, known)}).`,
      )
})

const leaves = (value: unknown, path: Keys.Path = []): ReadonlyArray<{ path: Keys.Path; value: unknown }> =>
  Predicate.isObject(value)
    ? Object.entries(value).flatMap(([key, inner]) => leaves(inner, [...path, key]))
    : [{ path, value }]

export const show: Handler<{ json: boolean }> = Effect.fnUntraced(function* ({ json }) {
  const { configFile: file } = Home.fromEnv()
  const reading = yield* readAndWarn
  const values = effective(reading.values)
  const settings = leaves(values).map(({ path, value }) => {
    const isForced = reading.problem !== undefined && path.at(-1) === "mode"
    const source = isForced ? "problem" : ConfigEdit.valueAt(reading.written, path) === undefined ? "default" : "file"
    return { key: path.join("."), value, source }
  })
  if (json) {
    const sources = Object.fromEntries(settings.map(({ key, source }) => [key, source]))
    return yield* Output.json({ ...values, file, sources })
  }
  const rows = settings.map(({ key, value, source }) => {
    const text = `${Text.json(value)}${key.endsWith("Ms") ? ` (${Format.duration(Number(value))})` : ""}`
    return source === "default" ? [Text.line(key), dim(source), text] : [Text.line(key), source, bold(text)]
  })
  yield* Output.print(dim(Text.line(file)), "", ...Text.table([["KEY", "FROM", "VALUE"].map(dim), ...rows]))
})

/** A whole key, or the one key that ends so. An agent's name may have dots in it. */
const pathOf = (key: string): Keys.Path => {
  const [, agent, field] = /^agents\.(.+)\.(command|idleEvidence)$/.exec(key) ?? []
  if (agent !== undefined && field !== undefined) return ["agents", agent, field]
  const ending = Keys.all("").filter((path) => path[0] !== "agents" && `.${path.join(".")}`.endsWith(`.${key}`))
  return (ending.length === 1 && ending[0]) || key.split(".")
}

const valueOf = (path: Keys.Path, text: string): unknown =>
  Option.getOrElse(path.at(-1)?.endsWith("Ms") ? Format.parseDuration(text) : Option.none(), () =>
    ConfigFile.isBlank(text) ? text : Result.getOrElse(ConfigFile.parse(text), () => text),
  )

export const set: Handler<{ key: string; value: string }> = Effect.fnUntraced(function* (input) {
  const path = pathOf(input.key)
  const value = valueOf(path, input.value)
  if (path.at(-1)?.endsWith("Ms") && Predicate.isString(value)) {
    return yield* invalid(`${path.join(".")}: expected ${Format.A_DURATION}, or a number of milliseconds.`)
  }
  yield* ConfigEdit.set(Home.fromEnv().configFile, path, value)
  yield* Output.print(Text.line(`${path.join(".")} = ${Text.json(value)}`))
  yield* readAndWarn
}, Effect.provide(NodeFileSystem.layer))

export const unset: Handler<{ key: string }> = Effect.fnUntraced(function* ({ key }) {
  const { configFile } = Home.fromEnv()
  const written = Result.getOrUndefined(Result.flatMap(ConfigFile.text(configFile), ConfigFile.parse))
  // A key that is misspelt or misplaced in the file is removed by the name that it has there.
  const isWritten = ConfigEdit.valueAt(written, key.split(".")) !== undefined
  const path = isWritten ? key.split(".") : pathOf(key)
  const isKnown = Keys.all(path[1] ?? "").some((known) => known.join(".") === path.join("."))
  if (!isWritten && !isKnown) return yield* invalid(`${Keys.unknown(path).message}.`)
  yield* ConfigEdit.set(configFile, path, undefined)
  yield* Output.print(Text.line(`${path.join(".")} is unset.`))
  yield* readConfig(true)
}, Effect.provide(NodeFileSystem.layer))

/** Only the decoded side has the descriptions and defaults. It requires every key, and wraps them in `allOf`. */
const tidy = (_: string, value: unknown): unknown => {
  if (!Predicate.isObject(value) || !("type" in value || "anyOf" in value)) return value
  const { required: _required, allOf = [], ...rest } = value
  return Object.assign({}, ...[allOf].flat(), rest)
}

export const schema: Handler<object> = () => {
  const document = {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    title: "Torpor's config.json",
    allowComments: true,
    allowTrailingCommas: true,
    ...Schema.toJsonSchemaDocument(Schema.toType(Keys.File), { onExcessProperty: "error" }).schema,
  }
  return Output.print(JSON.stringify(document, tidy, 2))
}
