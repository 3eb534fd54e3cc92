import * as Predicate from "effect/Predicate"
import { fields, type Fields, list } from "@torpor/core/wire/Fields"

/** What really happened in one process of the agent. */
export interface Truth {
  /** The requests that it has granted, by method. */
  readonly granted: Set<unknown>
  readonly unanswered: Set<unknown>
  readonly sessions: Set<unknown>
  /** Whether the client had logged in before this process started. */
  readonly needsLogin: boolean
}

/** A prompt's text names the session as the client knows it, and the prompt's number. */
export const promptText = (sessionId: string, number: number) => `${sessionId} ${number}`

/** Torpor may put a notice before it. */
export const textOf = ({ prompt }: Fields) => String(list(prompt).at(-1)?.text)

/** Watches both sides of the relay, and notes each broken guarantee. */
export class Judge {
  readonly violations: Array<string> = []
  readonly running = new Set<Truth>()
  /** The client's requests that have had no answer, by id. */
  readonly waiting = new Map<unknown, Fields>()
  isClientThere = true
  /** Whether the agent has died or refused something, so that a request may fail. */
  hasAgentFailed = false
  #isLoggedIn = false
  readonly #heard = new Set<string>()
  /** For each of the client's sessions, the agent's session that has its conversation, and the last prompt's number. */
  readonly #conversations = new Map<string, { readonly nativeId: unknown; readonly last: number }>()

  expect(holds: boolean, violation: string) {
    if (!holds) this.violations.push(violation)
  }

  started(): Truth {
    const truth = { granted: new Set(), unanswered: new Set(), sessions: new Set(), needsLogin: this.#isLoggedIn }
    this.running.add(truth)
    return truth
  }

  /** A request or a notification reaches a process. */
  received(truth: Truth, { id, method, params }: Fields) {
    if (method === "initialize") return
    this.expect(truth.granted.has("initialize"), `the handshake comes first: ${String(method)} came before initialize`)
    if (method === "authenticate" || id === undefined) return
    const isLoggedIn = !truth.needsLogin || truth.granted.has("authenticate")
    this.expect(isLoggedIn, `the handshake comes first: ${String(method)} came before the login`)

    const { sessionId } = fields(params)
    if (method === "session/load") {
      const isHeld = [...this.running].some((other) => other !== truth && other.sessions.has(sessionId))
      this.expect(!isHeld, "one writer: a session was loaded while another process had it")
    }
    if (method === "session/prompt" || method === "_simulated/ask")
      this.expect(truth.sessions.has(sessionId), `the same conversation: ${method} came for a session that is not open`)
    if (method === "session/prompt") this.#prompted(sessionId, textOf(fields(params)))
  }

  #prompted(nativeId: unknown, text: string) {
    const [sessionId, number] = text.split(" ")
    const known = this.#conversations.get(sessionId)
    const isTaken = [...this.#conversations.values()].some((other) => other.nativeId === nativeId)
    this.expect(!this.#heard.has(text), "at most once: a prompt reached the agent twice")
    this.expect(known === undefined || known.last < Number(number), "in order: a prompt overtook an earlier one")
    this.expect(known ? known.nativeId === nativeId : !isTaken, "the same conversation: a prompt went to another")
    this.#heard.add(text)
    this.#conversations.set(sessionId, { nativeId, last: Number(number) })
  }

  /** A login that the agent has refused need not be repeated any more. */
  refused(method: unknown) {
    this.hasAgentFailed = true
    if (method === "authenticate") this.#isLoggedIn = false
  }

  /** A process has its stdin closed. A running turn is an unanswered prompt. */
  dismissed({ unanswered }: Truth) {
    this.expect(!this.isClientThere || unanswered.size === 0, "no work is killed: a busy agent was told to leave")
  }

  /** An answer reaches the client. */
  answered({ id, result, error }: Fields) {
    const request = this.waiting.get(id)
    this.expect(this.waiting.delete(id), "one answer: the client got an answer that it was not waiting for")
    this.expect(
      error === undefined || this.hasAgentFailed,
      `the client notices nothing: ${String(request?.method)} failed with "${String(fields(error).message)}"`,
    )
    if (request?.method === "authenticate" && Predicate.isObject(result)) this.#isLoggedIn = true
    if (fields(result).stopReason === "end_turn")
      this.expect(this.#heard.has(textOf(fields(request?.params))), "a turn completed that the agent never saw")
  }

  /** An update reaches the client. The agent's replies repeat their prompts. */
  shown({ sessionId, update }: Fields) {
    const { text } = fields(fields(update).content)
    if (!Predicate.isString(text)) return
    this.expect(text.split(" ")[0] === sessionId, "the same conversation: a reply was shown in another session")
  }
}
