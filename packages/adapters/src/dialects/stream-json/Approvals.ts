/** Approvals and questions, which both arrive as `can_use_tool`. */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import type { Answer, Request } from "@torpor/core/model/Event"
import type { Rule } from "@torpor/core/model/Thread"
import { titleOf } from "./Updates.ts"
import * as Wire from "./Wire.ts"

export const isAsk: (request: unknown) => request is Wire.CanUseTool = Schema.is(Wire.CanUseTool)
const hasQuestions = Schema.is(Wire.Questions)
const isSuggestion = Schema.is(Wire.Suggestion)

const questionsOf = ({ tool_name, input }: Wire.CanUseTool) =>
  tool_name === "AskUserQuestion" && hasQuestions(input) ? input.questions : []

/** The narrowest reading of "always": a change of mode is taken only where Claude Code offers no rule. */
const remembered = (ask: Wire.CanUseTool): ReadonlyArray<Wire.Suggestion> => {
  if (ask.suppress_always_allow_rule || ask.auto_mode_unchecked) return []
  const offered = (ask.permission_suggestions ?? []).filter(isSuggestion)
  return offered.some(({ type }) => type === "addRules") ? offered.filter(({ type }) => type !== "setMode") : offered
}

const FOLDER = "folder:"

/** The rules that "always" adds, spelt as in Claude Code's settings. Claude Code forgets them when it exits. */
export const rulesOf = (ask: Wire.CanUseTool): ReadonlyArray<Rule> =>
  remembered(ask).flatMap((update) => {
    if (update.type === "setMode") return []
    if (update.type === "addDirectories")
      return update.directories.map((path) => ({ id: FOLDER + path, label: `the folder ${path}` }))
    return update.rules.map(({ toolName, ruleContent }) => {
      const id = ruleContent ? `${toolName}(${ruleContent.replace(/[\\()]/g, "\\$&")})` : toolName
      return { id, label: id }
    })
  })

/** A thread's rules, as the `permissions` of Claude Code's settings. */
export const toPermissions = (rules: ReadonlyArray<Rule>): Wire.Fields => ({
  allow: rules.flatMap(({ id }) => (id.startsWith(FOLDER) ? [] : id)),
  additionalDirectories: rules.flatMap(({ id }) => (id.startsWith(FOLDER) ? id.slice(FOLDER.length) : [])),
})

export const toRequest = (id: string, ask: Wire.CanUseTool): Request => {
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

export const toResponse = (ask: Wire.CanUseTool, answer: Answer): Wire.Fields => {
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
