/** Approvals and questions, which both arrive as `can_use_tool`. */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import type { Answer, Request } from "@torpor/core/thread/Event"
import { titleOf } from "./Updates.ts"
import * as Wire from "./Wire.ts"

/** What the user has allowed for good in one thread. Claude Code forgets it when it exits. */
export const Grants = Schema.Struct({
  allow: Schema.Array(Schema.String),
  additionalDirectories: Schema.Array(Schema.String),
})
export type Grants = typeof Grants.Type

export const noGrants: Grants = { allow: [], additionalDirectories: [] }

export const isAsk: (request: unknown) => request is Wire.CanUseTool = Schema.is(Wire.CanUseTool)
const hasQuestions = Schema.is(Wire.Questions)
const isSuggestion = Schema.is(Wire.Suggestion)

const questionsOf = ({ tool_name, input }: Wire.CanUseTool) =>
  tool_name === "AskUserQuestion" && hasQuestions(input) ? input.questions : []

export const toRequest = (id: string, ask: Wire.CanUseTool): Request => {
  const questions = questionsOf(ask).map(({ question, options }) => ({
    text: question,
    options: options.map(({ label }) => label),
  }))
  return questions.length === 0
    ? { id, kind: "approval", title: titleOf(ask.tool_name, ask.input), input: ask.input }
    : { id, kind: "question", title: questions.map(({ text }) => text).join(" "), questions }
}

/** The narrowest reading of "always": a change of mode is taken only where Claude Code offers no rule. */
const remembered = (ask: Wire.CanUseTool, { decision }: Answer): ReadonlyArray<Wire.Suggestion> => {
  if (decision !== "always" || ask.suppress_always_allow_rule || ask.auto_mode_unchecked) return []
  const offered = (ask.permission_suggestions ?? []).filter(isSuggestion)
  return offered.some(({ type }) => type === "addRules") ? offered.filter(({ type }) => type !== "setMode") : offered
}

export const toResponse = (ask: Wire.CanUseTool, answer: Answer): Wire.Fields => {
  if (answer.decision === "deny") return { behavior: "deny", message: "The user declined." }
  const answers = Arr.zipWith(questionsOf(ask), answer.answers ?? [], ({ question }, text) => [question, text] as const)
  return {
    behavior: "allow",
    updatedInput: answers.length === 0 ? ask.input : { ...ask.input, answers: Object.fromEntries(answers) },
    // Left alone, a rule would be written to the project's settings, and hold for every other conversation.
    updatedPermissions: remembered(ask, answer).map((update) => ({ ...update, destination: "session" })),
  }
}

/** The grants after an answer, with rules spelt as in Claude Code's settings. */
export const withAnswer = (grants: Grants, ask: Wire.CanUseTool, answer: Answer): Grants => {
  const updates = remembered(ask, answer)
  const rules = updates
    .flatMap((update) => (update.type === "addRules" ? update.rules : []))
    .map(({ toolName, ruleContent }) =>
      ruleContent ? `${toolName}(${ruleContent.replace(/[\\()]/g, "\\$&")})` : toolName,
    )
  const folders = updates.flatMap((update) => (update.type === "addDirectories" ? update.directories : []))
  return {
    allow: Arr.union(grants.allow, rules),
    additionalDirectories: Arr.union(grants.additionalDirectories, folders),
  }
}
