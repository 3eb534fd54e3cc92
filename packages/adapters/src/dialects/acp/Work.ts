/** What ACP's own updates say of the work in a session: tool calls, subagents, and in version 2 its state. */
import type { Outcome } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import type { Update } from "@torpor/core/model/Event"
import { endsTool } from "@torpor/core/model/Event"
import { type Fields, fields, isToolCall, list, text } from "./Wire.ts"

/** A tool call, as its updates have described it so far. */
export interface Call {
  readonly name: string | undefined
  readonly title: string
  readonly input: Fields
  readonly started: boolean
  readonly turn: number
}

export interface Work {
  /** Returns the call that the update ends, if it ends one. */
  readonly observe: (update: Update) => Call | undefined
  readonly turnEnded: (outcome: Outcome) => void
  readonly call: (id: unknown) => Call | undefined
  readonly openCalls: () => ReadonlyArray<Finding>
  readonly subagents: () => ReadonlyArray<Finding>
  /** What the latest state of version 2 lists, or `undefined` where the agent does not say. */
  readonly stated: () => ReadonlyArray<Finding> | undefined
}

/** `onChange` runs when background work begins or ends. */
export const make = (onChange: () => void, isInTurn: () => boolean): Work => {
  const calls = new Map<unknown, Call>()
  const subagents = new Map<unknown, { readonly title: string; readonly busy: boolean }>()
  const commands = new Map<unknown, string>()
  let state: Update | undefined
  let turn = 0

  const track = (update: Update) => {
    const known = calls.get(update.toolCallId)
    // Agents go on reporting on a call that has ended. Only a title or a status opens one.
    if (known === undefined && update.title === undefined && update.status === undefined) return undefined
    const call: Call = {
      name: text(update.name ?? fields(update._meta).toolName) ?? known?.name,
      title: text(update.title) ?? known?.title ?? "a tool call",
      input: { ...known?.input, ...fields(update.rawInput) },
      started: update.status === "in_progress" || known?.started === true,
      turn: known?.turn ?? turn,
    }
    if (!endsTool(update) && update.status !== "cancelled") return void calls.set(update.toolCallId, call)
    calls.delete(update.toolCallId)
    if (call.turn < turn) onChange()
    return call
  }

  const ofBackground = ({ type, terminalId, toolCallId, sessionId }: Fields): Finding =>
    type === "subagent"
      ? { kind: "subagent", detail: subagents.get(sessionId)?.title ?? "a subagent" }
      : { kind: "background-task", detail: commands.get(terminalId) ?? calls.get(toolCallId)?.title ?? String(type) }

  return {
    observe: (update) => {
      if (isToolCall(update)) return track(update)
      if (update.sessionUpdate === "state_update") {
        if (list(update.background).length !== list(state?.background).length) onChange()
        state = update
      } else if (update.sessionUpdate === "terminal_update") {
        const command = text(update.command)
        if (update.exitStatus) commands.delete(update.terminalId)
        else if (command !== undefined) commands.set(update.terminalId, command)
      } else if (update.sessionUpdate === "subagent_update") {
        const known = subagents.get(update.sessionId)
        const now = fields(update.state)
        const busy = update.state ? now.state !== "idle" || list(now.background).length > 0 : (known?.busy ?? true)
        subagents.set(update.sessionId, { title: text(update.title) ?? known?.title ?? "a subagent", busy })
        if (busy !== known?.busy) onChange()
      }
      return undefined
    },
    // Agents do not report the end of a call that was denied or cut off. A process that it left is a job.
    turnEnded: ({ state }) => {
      for (const [id, call] of calls) {
        if (call.turn === turn && (state !== "completed" || !call.started)) calls.delete(id)
      }
      turn++
    },
    call: (id) => calls.get(id),
    openCalls: () => Array.from(calls.values(), ({ title }) => ({ kind: "tool", detail: title })),
    subagents: () =>
      [...subagents.values()].filter(({ busy }) => busy).map(({ title }) => ({ kind: "subagent", detail: title })),
    stated: () => {
      if (!Array.isArray(state?.background)) return undefined
      const found = list(state.background).map(ofBackground)
      if (state.state === "idle" || isInTurn()) return found
      return [...found, { kind: "unknown", detail: `the agent's state is "${String(state.state)}"` }]
    },
  }
}
