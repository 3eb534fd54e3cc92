/** Editors that rewind, speak version 2, and draw what they are sent. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { type Client, type Frame, prompt } from "../../cli/test/proxyClient.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import type { deskOf, Name } from "./proxy-agents.ts"

const air = { version: 1, capabilities: ["sessionIndex", "sessionRewind", "loadReplayEnd"] }
export const AIR = { clientCapabilities: { session: { cursors: {} }, _meta: { jetbrains: { air } } } }

export const V2 = { protocolVersion: 2, info: { name: "test", version: "1" }, capabilities: {} }
const LOAD = ["session/load", { mcpServers: [] }] as const
export const RESUME = ["session/resume", { replayFrom: { type: "start" } }] as const

type Desk = Effect.Success<ReturnType<typeof deskOf>>

/** What an editor draws of the updates, for each session: the text of each message, and the end of each call and subagent. */
export const drawn = ({ frames }: Client) => {
  const sessions: Record<string, Record<string, string>> = {}
  for (const { sessionId, update } of frames.flatMap(({ method, params }) =>
    method === "session/update" ? params : [],
  )) {
    const { sessionUpdate: kind, messageId, toolCallId, content, status } = update
    const items = (sessions[sessionId] ??= {})
    const text = [content ?? []]
      .flat()
      .map(({ text }) => text)
      .join("")
    const message = `${kind.replace("_chunk", "")} ${messageId}`
    if (/^(user|agent)_.*_chunk$/.test(kind)) items[message] = (items[message] ?? "") + text
    else if (/^(user|agent)_/.test(kind) && content !== undefined) items[message] = text
    else if (toolCallId && status) items[toolCallId] = status
    else if (kind === "cursor_update") items[update.cursorId] = "a cursor"
    else if (kind === "subagent_update" && update.state) items[update.sessionId] = update.state.state
  }
  return sessions
}

export const askInV2 = Effect.fnUntraced(function* (editor: Client, sessionId: string, text: string) {
  const from = editor.frames.length
  yield* editor.request("session/prompt", prompt(sessionId, text))
  const hasEnded = ({ params }: Frame) => params?.sessionId === sessionId && params.update?.stopReason
  yield* eventually(
    Effect.sync(() => editor.frames.slice(from).some(hasEnded)),
    Boolean,
  )
})

/** Begins a session of two turns, as a client that can rewind. */
export const twoTurns = Effect.fnUntraced(function* (editor: Client, cwd: string) {
  yield* editor.initialize(AIR)
  const id = yield* editor.open(cwd)
  for (const text of ["first", "second"]) yield* editor.ask(id, text)
  return id
})

export const rewindLastTurn = (agent: Name, editor: Client, sessionId: string) => {
  if (agent === "qwen-code") return editor.request("rewindSession", { sessionId, targetTurnIndex: 1 })
  const { cursorId } = editor.updates("cursor_update").findLast(({ capabilities }) => capabilities.rewind)!
  return editor.request("_session/rewind", { sessionId, cursorId })
}

/** Loads a thread in a new window, which must not wake it. */
export const fromStore = Effect.fnUntraced(function* (desk: Desk, sessionId: string, params = {}, hello = {}) {
  const { generation } = yield* desk.view(sessionId)
  const editor = desk.proxy()
  const { protocolVersion } = yield* editor.initialize(hello)
  const [method, how] = protocolVersion === 2 ? RESUME : LOAD
  yield* editor.request(method, { sessionId, cwd: desk.cwd, ...how, ...params })
  expect(yield* desk.view(sessionId)).toMatchObject({ state: "unloaded", generation })
  return editor
})
