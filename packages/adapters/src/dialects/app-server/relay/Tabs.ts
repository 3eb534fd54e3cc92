/**
 * Makes several of Codex's terminal UIs look like one client, and gives each what Codex would give a connection of its own:
 * the answers to its requests, and the news of the threads that it is subscribed to.
 */
import { PassThrough, type Readable, type Writable } from "node:stream"
import * as Message from "@torpor/core/relay/Message"
import { type Fields, fields, text } from "@torpor/core/wire/Fields"
import * as Lines from "@torpor/core/wire/Lines"
import { isForAll } from "./Context.ts"

export interface Tab {
  /** Takes one message of the UI's. */
  readonly receive: (text: string) => void
  readonly close: () => void
}

export interface Tabs {
  /** The lines of the one client, and those for it. */
  readonly input: Readable
  readonly output: Writable
  readonly add: (send: (text: string) => void) => Tab
}

type Send = (text: string) => void

/** What Codex tells each connection once it is greeted. */
const WELCOME = /^(configWarning|remoteControl\/status\/changed)$/

const OPENS = /^thread\/(start|resume|fork)$/

export const make = (): Tabs => {
  const input = new PassThrough()
  const output = new PassThrough()
  /** The tabs that have been answered their `initialize`. */
  const tabs = new Set<Send>()
  const subscribers = new Map<string, Set<Send>>()
  const unanswered = new Map<unknown, (answer: Fields) => void>()
  /** Codex's own requests. The first answer counts. */
  const asked = new Set<unknown>()
  const welcome = new Map<string, string>()
  let greeting: Promise<Fields> | undefined
  let lastId = 0

  const write = (frame: Fields) => input.write(`${JSON.stringify(frame)}\n`)
  const request = (frame: Fields, onAnswer: (answer: Fields) => void) => {
    unanswered.set(++lastId, onAnswer)
    write({ ...frame, id: lastId })
  }
  /** Only the last tab to leave a thread unsubscribes from it. */
  const leave = (tab: Send, threadId: string, onAnswer: (answer: Fields) => void) => {
    const others = subscribers.get(threadId)
    const status = others?.delete(tab) ? "unsubscribed" : "notSubscribed"
    if (others?.size) return onAnswer({ result: { status } })
    request({ method: "thread/unsubscribe", params: { threadId } }, onAnswer)
  }

  const fromServer = ({ id, method, params, sessionId, line }: Message.Message) => {
    if (id !== undefined) asked.add(id)
    if (method === "serverRequest/resolved") asked.delete(params.requestId)
    if (WELCOME.test(method)) welcome.set(`${method} ${text(params.summary)}`, line)
    if (method === "thread/closed" && sessionId !== undefined) subscribers.delete(sessionId)
    // No tab opens a subagent's thread. Codex subscribes all of them to it.
    const audience = sessionId === undefined || isForAll(method) ? undefined : subscribers.get(sessionId)
    for (const send of audience ?? tabs) send(line)
  }
  const onResponse = (frame: Fields) => {
    unanswered.get(frame.id)?.(frame)
    unanswered.delete(frame.id)
  }
  Lines.read(output, {
    onFrame: Message.reader("threadId", { onMessage: fromServer, onResponse }),
    onBadLine: () => {},
  })

  const add: Tabs["add"] = (send) => {
    let isClosed = false
    const subscribe = (threadId: string) => {
      subscribers.set(threadId, (subscribers.get(threadId) ?? new Set()).add(send))
      if (isClosed) leave(send, threadId, () => {})
    }

    const fromTab = ({ id, method, sessionId, frame }: Message.Message): unknown => {
      const reply = (answer: Fields) => send(JSON.stringify({ ...answer, id }))
      if (id === undefined) return method !== "initialized" && write(frame)
      if (method === "initialize") {
        greeting ??= new Promise((resolve) =>
          request(frame, (answer) => (write({ method: "initialized" }), resolve(answer))),
        )
        return greeting.then((answer) => {
          reply(answer)
          for (const line of welcome.values()) send(line)
          if (!isClosed) tabs.add(send)
        })
      }
      if (method === "thread/unsubscribe" && sessionId !== undefined) return leave(send, sessionId, reply)
      // Codex speaks of a thread before it answers its resume.
      if (method === "thread/resume" && sessionId !== undefined) subscribers.get(sessionId)?.add(send)
      return request(frame, (answer) => {
        const opened = OPENS.test(method) ? text(fields(fields(answer.result).thread).id) : undefined
        if (opened !== undefined) subscribe(opened)
        reply(answer)
      })
    }

    const lines = new PassThrough()
    const onAnswer = (frame: Fields) => asked.delete(frame.id) && write(frame)
    Lines.read(lines, {
      onFrame: Message.reader("threadId", { onMessage: fromTab, onResponse: onAnswer }),
      onBadLine: () => {},
    })
    return {
      // A line break in JSON is only white space.
      receive: (text) => lines.write(`${text.replaceAll("\n", " ")}\n`),
      close: () =>
        lines.end().on("end", () => {
          isClosed = true
          tabs.delete(send)
          for (const [threadId, all] of subscribers) if (all.has(send)) leave(send, threadId, () => {})
        }),
    }
  }
  return { input, output, add }
}
