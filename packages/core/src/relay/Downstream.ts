/** The way out to the client. Nothing but protocol is written to it, and each of its requests gets exactly one answer. */
import type { Writable } from "node:stream"
import type * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Reason } from "../model/TorporError.ts"
import type { Fields } from "../wire/Fields.ts"
import { Code } from "../wire/JsonRpc.ts"
import * as Flood from "./Flood.ts"
import type { Message } from "./Message.ts"

export interface Failure {
  readonly message: string
  /** The agent's own error code, if the failure is its answer. */
  readonly code?: number | undefined
  readonly reason?: Reason
}

export interface Downstream {
  readonly write: (line: string) => void
  readonly notify: (method: string, params: Fields) => void
  /** Notes a request that is to be answered. */
  readonly expect: (request: Message) => void
  readonly waiting: (id: unknown) => Message | undefined
  /** Answers with a line of the agent's. */
  readonly pass: (request: Message, line: string) => void
  readonly respond: (request: Message, result: Fields) => void
  readonly refuse: (request: Message, failure: Failure) => void
  /** Tells it of a line that could not be read. */
  readonly complain: (problem: string) => void
  /** Whether it has yet to read much of what it was sent. */
  readonly isBehind: () => boolean
  readonly caughtUp: Effect.Effect<void>
  /** Tells whoever feeds it when to stop, and when to go on. Returns the way to stop being told. */
  readonly onPressure: (listener: (mustStop: boolean) => void) => () => void
}

/** How many characters may wait for a slow client before the agent is no longer read. */
const BACKLOG = 1024 * 1024

/** `actionable` lists those of the agent's error codes that the client acts on. They are kept when Torpor words the error. */
export const make = (output: Writable, actionable: ReadonlyArray<number>): Downstream => {
  const waiting = new Map<unknown, Message>()
  const listeners = new Set<(mustStop: boolean) => void>()
  const caughtUp = Latch.makeUnsafe(true)
  let isBehind = false
  let batch = ""

  const tell = (mustStop: boolean) => listeners.forEach((listener) => listener(mustStop))
  const setBehind = (now: boolean) => {
    if (isBehind === now) return
    isBehind = now
    if (now) caughtUp.closeUnsafe()
    else caughtUp.openUnsafe()
    tell(now)
  }
  // With the client gone, the agent must still be read to its end.
  output.on("drain", () => setBehind(false)).on("error", () => setBehind(false))

  const flush = () => {
    const text = batch
    batch = ""
    if (text !== "" && output.writable && !output.write(text) && output.writableLength > BACKLOG) setBehind(true)
  }
  const countLine = Flood.watch(
    () => tell(true),
    () => tell(isBehind),
  )
  /** The lines of one read of the agent leave in one write. */
  const write = (line: string) => {
    if (batch === "") queueMicrotask(flush)
    batch += `${line}\n`
    countLine()
    if (batch.length > BACKLOG) flush()
  }
  const codeOf = ({ code, reason }: Failure) => {
    if (reason?._tag === "Invalid") return Code.params
    const agents = reason?._tag === "Refused" ? reason.code : code
    return actionable.find((_) => _ === agents) ?? Code.internal
  }
  const lineOf = (frame: Fields) => JSON.stringify({ jsonrpc: "2.0", ...frame })
  const pass = ({ id }: Message, line: string) => {
    if (waiting.delete(id)) write(line)
  }

  return {
    write,
    pass,
    notify: (method, params) => write(lineOf({ method, params })),
    expect: (request) => {
      if (request.id !== undefined) waiting.set(request.id, request)
    },
    waiting: (id) => waiting.get(id),
    respond: (request, result) => pass(request, lineOf({ id: request.id, result })),
    refuse: (request, failure) => {
      // It has no `data`, which editors print as it is.
      const error = { code: codeOf(failure), message: `Torpor: ${failure.message}` }
      pass(request, lineOf({ id: request.id, error }))
    },
    complain: (message) => write(lineOf({ id: null, error: { code: Code.parse, message } })),
    isBehind: () => isBehind,
    caughtUp: caughtUp.await,
    onPressure: (listener) => {
      listeners.add(listener)
      listener(isBehind)
      return () => void listeners.delete(listener)
    },
  }
}
