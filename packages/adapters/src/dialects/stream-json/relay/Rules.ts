/**
 * Permission rules and folders that hold for the session only. Claude Code forgets them when it exits, even a denial, and takes
 * them again only as flag settings. The client's own flag settings replace those, so the two are always sent together.
 */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import { type Fields, fields, list } from "@torpor/core/wire/Fields"
import { spell } from "../Approvals.ts"
import { Rule } from "./Memory.ts"

const FOLDERS = "additionalDirectories"

const isRule = Schema.is(Rule)

/** Each rule and folder in an answer to `list_permission_rules`, with its source. */
const listedIn = ({ state }: Fields) => [
  ...list(fields(state).rules).map(({ behavior, rule, source }) => ({ source, rule: { list: behavior, value: rule } })),
  ...list(fields(state).workspaceDirectories).map(({ path, source }) => ({
    source,
    rule: { list: FOLDERS, value: path },
  })),
]

const isSame = (one: { list: unknown; value: unknown }) => (other: Rule) =>
  one.list === other.list && one.value === other.value

/** Those that this process has been given or has gained, or nothing if the answer is not understood. */
export const inForce = (answer: Fields, restored: ReadonlyArray<Rule>): ReadonlyArray<Rule> | undefined => {
  const listed = listedIn(answer).filter(({ source, rule }) => source === "session" || restored.some(isSame(rule)))
  const rules = Arr.dedupe(listed.map(({ rule }) => rule))
  return Array.isArray(fields(answer.state).rules) && rules.every(isRule) ? rules : undefined
}

/** The denials, and the rules that ask, which Claude Code does not list although it was given them. */
export const lost = (answer: Fields, restored: ReadonlyArray<Rule>): ReadonlyArray<Rule> => {
  const kept = inForce(answer, restored) ?? []
  return restored.filter((rule) => ["deny", "ask"].includes(rule.list) && !kept.some(isSame(rule)))
}

/** The client's flag settings, with these rules among their permissions. */
export const addTo = (settings: Fields, rules: ReadonlyArray<Rule>): Fields => {
  const permissions = { ...fields(settings.permissions) }
  for (const { list, value } of rules) permissions[list] = [permissions[list] ?? [], value].flat()
  return rules.length === 0 ? settings : { ...settings, permissions }
}

/** Every change of permissions in an answer of the client's: to `can_use_tool`, or to a `PermissionRequest` hook. */
export const updatesIn = ({ response }: Fields): ReadonlyArray<Fields> => {
  const answer = fields(fields(response).response)
  return list(answer.updatedPermissions ?? fields(fields(answer.hookSpecificOutput).decision).updatedPermissions)
}

/** The restored rules that those updates leave. Claude Code takes back only rules that it still knows as the session's. */
export const after = (restored: ReadonlyArray<Rule>, updates: ReadonlyArray<Fields>): ReadonlyArray<Rule> =>
  restored.filter((rule) =>
    updates.every(({ type, destination, behavior, rules, directories }) => {
      if (destination !== "session") return true
      if (type === "removeDirectories") return rule.list !== FOLDERS || ![directories].flat().includes(rule.value)
      const isNamed = list(rules).some((named) => spell(named) === rule.value)
      return behavior !== rule.list || !(type === "replaceRules" || (type === "removeRules" && isNamed))
    }),
  )

/** Whether those updates may change what the client's flags gave, which each wake would give again. */
export const changeCommandLine = (updates: ReadonlyArray<Fields>, restored: ReadonlyArray<Rule>): boolean =>
  updates.some(({ type, destination, directories }) => {
    const isRestored = (value: unknown) => restored.some(isSame({ list: FOLDERS, value }))
    return destination === "cliArg" || (type === "removeDirectories" && ![directories].flat().every(isRestored))
  })
