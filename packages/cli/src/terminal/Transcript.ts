/** Events as people read them. */
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { command } from "@torpor/core/model/Blocker"
import { Content, type Event, replyText, type Request, type Update } from "@torpor/core/model/Event"
import * as TorporError from "@torpor/core/model/TorporError"
import * as Text from "./Text.ts"

/** The agent's reply, or a whole line about the conversation. */
export interface Piece {
  readonly kind: "reply" | "aside"
  readonly text: string
}

/** All that a person needs in order to answer. Nothing is cut: what is approved is what was shown. */
export const request = ({ kind, title, input, always, questions = [] }: Request): ReadonlyArray<string> => {
  const field = ([name, value]: [string, unknown]) =>
    `  ${Text.line(name)}: ${Predicate.isString(value) ? Text.block(value.replaceAll("\r", "\\r")).replaceAll("\n", "\n    ") : Text.json(value)}`
  if (kind === "approval") {
    const fields = Predicate.isObject(input)
      ? Object.entries(input)
      : Object.entries(input === undefined ? {} : { input })
    const rule = always === undefined ? [] : [`"Always" would allow: ${Text.line(always)}`]
    return [`Approval needed: ${Text.line(title)}`, ...fields.map(field), ...rule]
  }
  if (questions.length === 0) return [`Question: ${Text.line(title)}`]
  return questions.flatMap(({ text, options }) => [
    `Question: ${Text.line(text)}`,
    ...options.map((option, index) => `  ${index + 1}. ${Text.line(option)}`),
  ])
}

export const howToAnswer = ({ questions = [] }: Request, thread: string): string => {
  const answers = questions.map(() => "--answer TEXT").join(" ")
  return Text.line(`Answer with ${command("approve", thread, answers || undefined)}, or refuse with --deny.`)
}

const contentText = ({ type, text, name }: Content) =>
  Predicate.isString(text) ? text : `[${Predicate.isString(name) ? name : type}]`

const isContent = Schema.is(Content)

const decisions = { allow: "allowed", always: "allowed from now on", deny: "denied" }

export interface Transcript {
  readonly render: (event: Event) => ReadonlyArray<Piece>
  /** Ends the reply's last line, if it is open. */
  readonly finish: () => ReadonlyArray<Piece>
}

/** `history` adds what the sender of a turn already knows, or learns from the exit code. */
export const make = (stream: NodeJS.WriteStream, { history }: { readonly history: boolean }): Transcript => {
  const { bold, dim, red, yellow } = Text.styles(stream)
  const tools = new Map<unknown, { name: string; isShown: boolean }>()
  let isMidLine = false
  let isFirst = true
  let closingFor = ""

  const finish = (): ReadonlyArray<Piece> => {
    const wasMidLine = isMidLine
    isMidLine = false
    return wasMidLine ? [{ kind: "reply", text: "\n" }] : []
  }
  const brief = (text: string) => Text.clip(Text.line(text), Math.min(Text.columns(stream), 200) - 1)

  /** One line a call. Until its input has arrived, many agents give it only the tool's name. */
  const tool = ({ toolCallId, title, status, rawInput }: Update): string | undefined => {
    const known = tools.get(toolCallId) ?? { name: "a tool", isShown: false }
    const name = Predicate.isString(title) ? title : known.name
    const hasInput = Predicate.isObject(rawInput) && Object.keys(rawInput).length > 0
    const isReady = hasInput || (status ?? "pending") !== "pending"
    const isDue = isReady && (!known.isShown || name !== known.name)
    if (status === "completed" || status === "failed") tools.delete(toolCallId)
    else tools.set(toolCallId, { name, isShown: known.isShown || isDue })
    if (status === "failed") return red(brief(`✗ ${name}`))
    return isDue ? dim(brief(`• ${name}`)) : undefined
  }

  const quote = (content: ReadonlyArray<Content>): string | undefined => {
    const quoted = Text.block(content.map(contentText).join("\n").trimEnd()).replace(/^/gm, "> ")
    return history ? `${isFirst ? "" : "\n"}${bold(quoted)}` : undefined
  }

  const aside = (event: Event): string | undefined => {
    switch (event.type) {
      case "update":
        // A prompt that joined a turn, or one of a session that began elsewhere.
        if (event.update.sessionUpdate === "user_message_chunk") return quote([event.update.content].filter(isContent))
        return ["tool_call", "tool_call_update"].includes(event.update.sessionUpdate) ? tool(event.update) : undefined
      case "request":
        return yellow(request(event.request).join("\n"))
      case "answer":
        if (event.answer === null) return dim("· withdrawn")
        return dim(brief(`· ${event.answer.answers?.join("; ") || decisions[event.answer.decision]}`))
      case "note":
        return dim(`· ${Text.line(event.text)}`)
      case "message":
        return quote(event.content)
      case "turn":
        return history && event.error ? red(`! ${Text.line(TorporError.make(event.error).message)}`) : undefined
      case "state":
        if (event.state === "unloaded" || event.state === "quarantined") {
          return history ? dim(`· ${event.state}${closingFor}`) : undefined
        }
        closingFor = event.reason ? ` (${event.reason})` : ""
        return undefined
    }
  }

  return {
    finish,
    render: (event) => {
      const text = Text.block(replyText(event))
      if (text !== "") {
        isMidLine = !text.endsWith("\n")
        return [{ kind: "reply", text }]
      }
      const line = aside(event)
      if (line === undefined) return event.type === "turn" && event.state !== "queued" ? finish() : []
      isFirst = false
      return [...finish(), { kind: "aside", text: `${line}\n` }]
    },
  }
}
