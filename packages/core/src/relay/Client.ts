/** The way out to the editor. Nothing but protocol is written to it. */
import type { Writable } from "node:stream"
import type * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { AUTH_REQUIRED, type Fields } from "@torpor/adapters/dialects/acp/Wire"
import type { Update } from "../model/Event.ts"
import { Code } from "../wire/JsonRpc.ts"
import type { Message } from "./Message.ts"

export interface Editor {
  readonly write: (line: string) => void
  /** Like `write`, for a line that may wait a moment for more of its kind. The order of all lines is kept. */
  readonly stream: (line: string) => void
  readonly update: (sessionId: string, update: Update) => void
  /** Notes a request, which then gets exactly one answer. */
  readonly expect: (request: Message) => void
  readonly waiting: (id: unknown) => Message | undefined
  /** Answers with a line of the agent's. */
  readonly pass: (request: Message, line: string) => void
  readonly respond: (request: Message, result: Fields) => void
  readonly refuse: (request: Message, failure: { readonly message: string; readonly reason?: unknown }) => void
  readonly complain: (problem: string) => void
  /** Whether the editor has yet to read much of what it was sent. */
  readonly isBehind: () => boolean
  readonly caughtUp: Effect.Effect<void>
  /** Tells whoever feeds the editor when to stop, and when to go on. Returns the way to stop being told. */
  readonly onPressure: (listener: (mustStop: boolean) => void) => () => void
}

/** How many characters may wait for a slow editor before the agent is no longer read. */
const BACKLOG = 1024 * 1024
/** Each write wakes the editor. After one streamed line has left, those that follow are gathered for this long. */
const GATHER_MS = 4
/** Each read wakes the proxy. Once this many characters have gathered, the rest of them waits in the agent's pipe. */
const RUSH = 2048

export const make = (output: Writable): Editor => {
  const waiting = new Map<unknown, Message>()
  const listeners = new Set<(mustStop: boolean) => void>()
  const ready = Latch.makeUnsafe(true)
  let isBehind = false
  let batch = ""
  let isDue = false
  let isGathering = false
  let isRushed = false

  const tell = () => listeners.forEach((listener) => listener(isBehind || isRushed))
  const rush = (now: boolean) => {
    if (isRushed === now) return
    isRushed = now
    if (now) setTimeout(rush, 1, false)
    tell()
  }
  const press = (now: boolean) => {
    if (isBehind === now) return
    isBehind = now
    if (now) ready.closeUnsafe()
    else ready.openUnsafe()
    tell()
  }
  // With the editor gone, the agent must still be read to its end.
  output.on("drain", () => press(false)).on("error", () => press(false))

  const flush = () => {
    const text = batch
    batch = ""
    isDue = false
    if (text !== "" && output.writable && !output.write(text) && output.writableLength > BACKLOG) press(true)
  }
  const add = (line: string) => {
    batch += `${line}\n`
    if (batch.length > BACKLOG) flush()
  }
  /** The lines of one read of the agent leave in one write. */
  const write = (line: string) => {
    if (!isDue) queueMicrotask(flush)
    isDue = true
    add(line)
  }
  const gather = () => {
    isGathering = true
    setTimeout(() => {
      isGathering = false
      if (batch !== "") gather()
      flush()
    }, GATHER_MS)
  }
  const line = (frame: Fields) => JSON.stringify({ jsonrpc: "2.0", ...frame })
  const pass = ({ id }: Message, line: string) => {
    if (waiting.delete(id)) write(line)
  }

  return {
    write,
    stream: (line) => (isGathering ? (add(line), rush(isRushed || batch.length > RUSH)) : (write(line), gather())),
    pass,
    update: (sessionId, update) => write(line({ method: "session/update", params: { sessionId, update } })),
    expect: (request) => {
      if (request.id !== undefined) waiting.set(request.id, request)
    },
    waiting: (id) => waiting.get(id),
    respond: (request, result) => pass(request, line({ id: request.id, result })),
    refuse: (request, { message, reason }) => {
      const error = {
        // The editor offers a login only for this code.
        code: /Authentication required/.test(message) ? AUTH_REQUIRED : Code.internal,
        message: `Torpor: ${message.replace("Run `torpor send`", "Try").replace("run `torpor send`", "try")}`,
        ...(reason !== undefined && { data: { torpor: reason } }),
      }
      pass(request, line({ id: request.id, error }))
    },
    complain: (message) => write(line({ id: null, error: { code: Code.parse, message } })),
    isBehind: () => isBehind,
    caughtUp: ready.await,
    onPressure: (listener) => {
      listeners.add(listener)
      listener(isBehind)
      return () => void listeners.delete(listener)
    },
  }
}
