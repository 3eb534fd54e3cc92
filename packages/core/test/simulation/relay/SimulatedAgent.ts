import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { FakeMachine } from "@torpor/adapters/testing/FakeMachine"
import type * as AgentProcess from "@torpor/core/process/AgentProcess"
import { MARKER } from "@torpor/core/process/ProcessTable"
import { fields, type Fields } from "@torpor/core/wire/Fields"
import { type Judge, textOf, type Truth } from "./Judge.ts"

/** The requests that may take long, and the exit. */
export const slowSteps = ["initialize", "session/new", "session/load", "session/list", "_simulated/ask", "exit"]

export const faults = ["holdsTurns", "asksPermission", "refusesLoad", "refusesLogin"] as const

interface Turn {
  readonly sessionId: unknown
  readonly finish: (stopReason: string) => void
}

const GREETING = { protocolVersion: 1, agentCapabilities: { loadSession: true, sessionCapabilities: { close: {} } } }

/** An agent of ACP 1 with no real process. Its sessions share one, and it is slow or failing as the schedule says. */
export class SimulatedAgent {
  readonly delays = new Map<unknown, number>()
  readonly faults = new Set<(typeof faults)[number]>()
  readonly turns = new Set<Turn>()
  /** For each running process, the way to end it at once. */
  readonly crashes = new Set<() => void>()
  /** The updates that each session has saved. */
  readonly #histories = new Map<unknown, Array<Fields>>()
  readonly #machine: FakeMachine
  readonly #judge: Judge
  readonly #fork: (effect: Effect.Effect<void>) => unknown

  constructor(machine: FakeMachine, judge: Judge, fork: (effect: Effect.Effect<void>) => unknown) {
    this.#machine = machine
    this.#judge = judge
    this.#fork = fork
  }

  behave() {
    this.delays.clear()
    this.faults.clear()
  }

  /** Never at once: a real process is at the other end of a pipe. */
  #later(step: unknown, run: () => void) {
    const ms = this.delays.get(step)
    this.#fork(Effect.map(ms === undefined ? Effect.yieldNow : Effect.sleep(ms), run))
  }

  readonly spawn: typeof AgentProcess.spawn = ({ tree, onFrame, onEnd }) => {
    const truth = this.#judge.started()
    const exited = Deferred.makeUnsafe<number>()
    const { pid } = this.#machine.spawn({ name: "agent", marker: tree.env[MARKER], onExit: () => exit(143) })
    let isListening = true
    let isRead = true

    const stopReading = (detail: string) => {
      if (!isRead) return
      isRead = false
      onEnd(detail)
    }
    const exit = (code: number) => {
      if (!this.#judge.running.delete(truth)) return
      isListening = false
      this.crashes.delete(crash)
      this.#machine.exit(pid)
      Deferred.doneUnsafe(exited, Effect.succeed(code))
      stopReading(`the agent exited with ${code}`)
    }
    const crash = () => {
      this.#judge.hasAgentFailed = true
      exit(1)
    }
    const closeStdin = () => {
      if (!isListening) return
      isListening = false
      this.#judge.dismissed(truth)
      this.#later("exit", () => exit(0))
    }
    const receive = this.#serve(truth, (frame) => {
      const line = JSON.stringify({ jsonrpc: "2.0", ...frame })
      if (isRead) onFrame(JSON.parse(line), line)
    })
    const writeLine = (line: string) => {
      if (isListening) receive(JSON.parse(line))
      return isListening
    }
    this.crashes.add(crash)

    const agent: AgentProcess.AgentProcess = {
      pid,
      writeLine,
      write: (frame) => writeLine(JSON.stringify(frame)),
      pause: () => {},
      resume: () => {},
      terminate: () => {
        this.#machine.signals.push({ pid, signal: "SIGTERM" })
        exit(143)
        return true
      },
      exit: Deferred.await(exited),
      close: {
        transport: Effect.as(Effect.sync(closeStdin), "stdin was closed"),
        output: Effect.as(Deferred.await(exited), "stdout was read to its end"),
      },
    }
    const letGoOfPipes = Effect.sync(() => {
      stopReading("the agent closed its output")
      closeStdin()
    })
    return Effect.acquireRelease(Effect.as(tree.ownAgent(pid, true), agent), () => letGoOfPipes)
  }

  /** One process's side of the protocol. */
  #serve(truth: Truth, send: (frame: Fields) => void) {
    const judge = this.#judge
    const asked = new Map<unknown, (result: Fields) => void>()
    let lastId = 0

    const handle = ({ id, method, params: raw }: Fields) => {
      const params = fields(raw)
      const { sessionId } = params
      const history = this.#histories.get(sessionId)
      const show = (update: Fields) => send({ method: "session/update", params: { sessionId, update } })
      const grant = (result: Fields) => {
        truth.unanswered.delete(id)
        truth.granted.add(method)
        send({ id, result })
      }
      const refuse = (message: string) => {
        judge.refused(method)
        truth.unanswered.delete(id)
        send({ id, error: { code: -32603, message } })
      }
      const cancelTurns = () => {
        for (const turn of this.turns) if (turn.sessionId === sessionId) turn.finish("cancelled")
      }

      const prompt = () => {
        const content = { type: "text", text: textOf(params) }
        const reply = { sessionUpdate: "agent_message_chunk", content }
        const finish = (stopReason: string) => {
          if (!this.turns.delete(turn) || !judge.running.has(truth)) return
          history?.push(reply)
          show(reply)
          grant({ stopReason })
        }
        const turn = { sessionId, finish }
        this.turns.add(turn)
        history?.push({ sessionUpdate: "user_message_chunk", content })
        if (!this.faults.has("asksPermission")) return this.faults.has("holdsTurns") ? undefined : finish("end_turn")

        // The client picks the only option, which is named after the prompt.
        const options = [{ optionId: content.text, name: "Allow", kind: "allow_once" }]
        asked.set(++lastId, ({ outcome }) => {
          judge.expect(fields(outcome).optionId === content.text, "an approval was given to another request")
          finish("end_turn")
        })
        const toolCall = { toolCallId: content.text }
        send({ id: lastId, method: "session/request_permission", params: { sessionId, toolCall, options } })
      }

      switch (method) {
        case "initialize":
          return grant(GREETING)
        case "authenticate":
          return this.faults.has("refusesLogin") ? refuse("the key has expired") : grant({})
        case "session/new": {
          const sessionId = `session-${this.#histories.size}`
          this.#histories.set(sessionId, [])
          truth.sessions.add(sessionId)
          return grant({ sessionId })
        }
        case "session/load":
          if (history === undefined || this.faults.has("refusesLoad")) return refuse("the session cannot be read")
          truth.sessions.add(sessionId)
          history.forEach(show)
          return grant({})
        case "session/prompt":
          return prompt()
        case "session/cancel":
          return cancelTurns()
        case "session/close":
          cancelTurns()
          truth.sessions.delete(sessionId)
          return grant({})
        default:
          return grant({})
      }
    }

    return (frame: Fields) => {
      if (frame.method === undefined) return this.#later("answer", () => asked.get(frame.id)?.(fields(frame.result)))
      judge.received(truth, frame)
      if (frame.id !== undefined) truth.unanswered.add(frame.id)
      this.#later(frame.method, () => judge.running.has(truth) && handle(frame))
    }
  }
}
