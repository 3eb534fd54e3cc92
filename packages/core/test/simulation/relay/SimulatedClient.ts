import { PassThrough } from "node:stream"
import { FOLDER } from "@torpor/adapters/testing/TestHost"
import { fields, type Fields, list } from "@torpor/core/wire/Fields"
import * as Lines from "@torpor/core/wire/Lines"
import { type Judge, promptText } from "./Judge.ts"

const SETUP = { cwd: FOLDER, mcpServers: [] }

/** An editor. It uses a session only while it has it open, and otherwise waits for no answer. */
export class SimulatedClient {
  readonly toRelay = new PassThrough()
  readonly fromRelay = new PassThrough()
  readonly open: Array<string> = []
  readonly closed: Array<string> = []
  /** The agent's requests that it has yet to answer. */
  readonly questions: Array<Fields> = []
  readonly #onAnswer = new Map<unknown, (result: Fields | undefined) => void>()
  readonly #judge: Judge
  #lastId = 0

  constructor(judge: Judge) {
    this.#judge = judge
    Lines.read(this.fromRelay, {
      onFrame: (frame) => judge.isClientThere && this.#receive(fields(frame)),
      onBadLine: (problem) => judge.expect(false, `nothing but protocol: ${problem}`),
    })
  }

  #receive(frame: Fields) {
    if (frame.method === "session/update") return this.#judge.shown(fields(frame.params))
    if (frame.method !== undefined) return void this.questions.push(frame)
    this.#judge.answered(frame)
    this.#onAnswer.get(frame.id)?.(frame.error === undefined ? fields(frame.result) : undefined)
  }

  send(frame: Fields) {
    if (this.#judge.isClientThere) this.toRelay.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`)
  }

  /** `onAnswer` gets no result for an error. */
  request(method: string, params: Fields, onAnswer: (result: Fields | undefined) => void = () => {}) {
    const frame = { id: ++this.#lastId, method, params }
    this.#judge.waiting.set(frame.id, frame)
    this.#onAnswer.set(frame.id, onAnswer)
    this.send(frame)
  }

  newSession() {
    this.request("session/new", SETUP, (result) => result && this.open.push(String(result.sessionId)))
  }

  prompt(sessionId: string) {
    this.request("session/prompt", { sessionId, prompt: [{ type: "text", text: promptText(sessionId, this.#lastId) }] })
  }

  close(sessionId: string) {
    this.open.splice(this.open.indexOf(sessionId), 1)
    this.request("session/close", { sessionId }, () => this.closed.push(sessionId))
  }

  loadClosed() {
    const sessionId = this.closed.shift()
    if (sessionId === undefined) return
    this.request("session/load", { ...SETUP, sessionId }, (result) =>
      (result ? this.open : this.closed).push(sessionId),
    )
  }

  answerOldest() {
    const question = this.questions.shift()
    const [option] = list(fields(question?.params).options)
    if (question)
      this.send({ id: question.id, result: { outcome: { outcome: "selected", optionId: option.optionId } } })
  }

  /** It closes its end in good order, or both pipes break. */
  vanish(isAbrupt: boolean) {
    if (!this.#judge.isClientThere) return
    this.#judge.isClientThere = false
    if (!isAbrupt) return void this.toRelay.end()
    this.toRelay.destroy()
    this.fromRelay.destroy()
  }
}
