/** Approvals and questions, which both arrive as `can_use_tool`. */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import { Array, Boolean, Literal, NullOr, optionalKey as optional, String, Struct, Unknown } from "effect/Schema"
import type { Answer, Request } from "@torpor/core/model/Event"
import type { Rule } from "@torpor/core/model/Thread"
import { Fields, text } from "@torpor/core/wire/Fields"
import { titleOf } from "../../agents/claude/Updates.ts"

const CanUseTool = Struct({
  subtype: Literal("can_use_tool"),
  tool_name: String,
  input: Fields,
  /** The subagent that asks. It is also the id of its background task. */
  agent_id: optional(NullOr(String)),
  permission_suggestions: optional(NullOr(Array(Unknown))),
  suppress_always_allow_rule: optional(Boolean),
  auto_mode_unchecked: optional(Boolean),
})
export type CanUseTool = typeof CanUseTool.Type
export const is: (request: unknown) => request is CanUseTool = Schema.is(CanUseTool)

/** What Claude Code offers to remember if the user answers "always". */
const isSuggestion = Schema.is(
  Schema.Union([
    Struct({
      type: Literal("addRules"),
      behavior: Literal("allow"),
      rules: Array(Struct({ toolName: String, ruleContent: optional(String) })),
    }),
    Struct({ type: Literal("addDirectories"), directories: Array(String) }),
    Struct({ type: Literal("setMode"), mode: Literal("acceptEdits") }),
  ]),
)

const hasQuestions = Schema.is(
  Struct({ questions: Array(Struct({ question: String, options: Array(Struct({ label: String })) })) }),
)

const questionsOf = ({ tool_name, input }: CanUseTool) =>
  tool_name === "AskUserQuestion" && hasQuestions(input) ? input.questions : []

/** The narrowest reading of "always": a change of mode is taken only where Claude Code offers no rule. */
const remembered = (ask: CanUseTool) => {
  if (ask.suppress_always_allow_rule || ask.auto_mode_unchecked) return []
  const offered = (ask.permission_suggestions ?? []).filter(isSuggestion)
  return offered.some(({ type }) => type === "addRules") ? offered.filter(({ type }) => type !== "setMode") : offered
}

/** A rule of a permission update, as Claude Code's settings spell it. */
export const spell = ({ toolName, ruleContent }: Fields): string =>
  `${text(toolName)}${ruleContent ? `(${text(ruleContent)?.replace(/[\\()]/g, "\\$&")})` : ""}`

/** In such a rule, `/path` starts at a folder that depends on where the rule came from. */
export const isAnchored = (rule: string): boolean => /^(Read|Edit|Write)\(\/(?!\/)/.test(rule)

const FOLDER = "folder:"

/** The rules that "always" adds. Claude Code forgets them when it exits. */
export const rulesOf = (ask: CanUseTool): ReadonlyArray<Rule> =>
  remembered(ask).flatMap((update) => {
    if (update.type === "setMode") return []
    if (update.type === "addDirectories")
      return update.directories.map((path) => ({ id: FOLDER + path, label: `the folder ${path}` }))
    return update.rules.map(spell).map((id) => ({ id, label: id }))
  })

/** A thread's rules, as the `permissions` of Claude Code's settings. */
export const toPermissions = (rules: ReadonlyArray<Rule>): Fields => ({
  allow: rules.flatMap(({ id }) => (id.startsWith(FOLDER) ? [] : id)),
  additionalDirectories: rules.flatMap(({ id }) => (id.startsWith(FOLDER) ? id.slice(FOLDER.length) : [])),
})

export const toRequest = (id: string, ask: CanUseTool): Request => {
  const questions = questionsOf(ask).map(({ question, options }) => ({
    text: question,
    options: options.map(({ label }) => label),
  }))
  if (questions.length > 0)
    return { id, kind: "question", title: questions.map(({ text }) => text).join(" "), questions }

  const modes = remembered(ask).flatMap((update) => (update.type === "setMode" ? `the mode ${update.mode}` : []))
  const always = [...rulesOf(ask).map(({ label }) => label), ...modes].join(", ")
  return { id, kind: "approval", title: titleOf(ask.tool_name, ask.input), input: ask.input, ...(always && { always }) }
}

export const toResponse = (ask: CanUseTool, answer: Answer): Fields => {
  if (answer.decision === "deny") return { behavior: "deny", message: "The user declined." }
  const answers = Arr.zipWith(questionsOf(ask), answer.answers ?? [], ({ question }, text) => [question, text] as const)
  const updates = answer.decision === "always" ? remembered(ask) : []
  return {
    behavior: "allow",
    updatedInput: answers.length === 0 ? ask.input : { ...ask.input, answers: Object.fromEntries(answers) },
    // Left alone, a rule would be written to the project's settings, and hold for every other conversation.
    updatedPermissions: updates.map((update) => ({ ...update, destination: "session" })),
  }
}
