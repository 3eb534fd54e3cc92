/** The way to one process of the agent. The client's requests and Torpor's own share its pipes. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { AdapterError } from "../model/AdapterError.ts"
import type { Finding } from "../model/Blocker.ts"
import type * as AgentProcess from "../process/AgentProcess.ts"
import type { OwnedProcess } from "../process/OwnedProcess.ts"
import type { Fields } from "../wire/Fields.ts"
import * as JsonRpc from "../wire/JsonRpc.ts"
import { isOwn, type Settle } from "../wire/Pending.ts"
import type { Downstream } from "./Downstream.ts"
import * as Message from "./Message.ts"

export interface Forwarding {
  /** Changes the result before the client sees it. Give back the same object to leave the line as it is. */
  readonly rewrite?: (result: Fields) => Fields
  /** Runs as the answer is read, once it is on its way to the client. */
  readonly settle?: Settle<unknown, JsonRpc.RpcError>
  /** Whether the request is a thread's turn, which keeps the process running by itself. */
  readonly isTurn?: boolean
}

export interface Upstream {
  readonly process: OwnedProcess
  readonly agent: AgentProcess.AgentProcess
  /** For Torpor's own requests. The client sees neither them nor their answers. */
  readonly peer: JsonRpc.Peer
  readonly isOpen: () => boolean
  /** Passes on a message of the client's. A request keeps its id, and keeps the process running until it is answered. */
  readonly forward: (message: Message.Message, forwarding?: Forwarding) => void
  readonly isUnanswered: (id: unknown) => boolean
  /** Keeps the process running for that reason, until the result is called. It calls off an unload that is being decided. */
  readonly keep: (finding: Finding) => () => void
}

/** Starts the agent with those handlers for its output. */
export type Spawn = (
  options: Omit<AgentProcess.Options, "command" | "cwd" | "env">,
) => Effect.Effect<AgentProcess.AgentProcess, AdapterError, Scope.Scope>

export interface Options {
  readonly process: OwnedProcess
  readonly client: Downstream
  readonly sessionParam: string
  readonly spawn: Spawn
  readonly onMessage: (message: Message.Message) => void
  readonly onEnd: (detail: string) => void
}

const warn = (text: string) => void process.stderr.write(text)

export const make: (options: Options) => Effect.Effect<Upstream, AdapterError, Scope.Scope> = Effect.fnUntraced(
  function* ({ process, client, sessionParam, spawn, onMessage, onEnd }: Options) {
    const unanswered = new Map<
      unknown,
      Forwarding & { readonly request: Message.Message; readonly letGo?: () => void }
    >()
    const peer = JsonRpc.make({ write: (frame) => agent.write(frame), onIncoming: () => {} })
    let endedBecause: string | undefined

    const keep = (finding: Finding) => {
      const member = { finding }
      process.tell({ _tag: "CallOff" })
      process.tell({ _tag: "Join", member })
      return () => process.tell({ _tag: "Leave", member })
    }

    const abandon = (request: Message.Message, { settle }: Forwarding, message: string) => {
      client.refuse(request, { message: `${message}. Try again.` })
      settle?.(Exit.fail(new JsonRpc.RpcError({ code: null, message })))
    }

    const onResponse = (frame: Fields, line: string) => {
      const entry = unanswered.get(frame.id)
      if (entry === undefined) return isOwn(frame.id) ? void peer.receive(frame) : client.write(line)
      unanswered.delete(frame.id)
      const { request, rewrite, settle, letGo } = entry
      const result = Predicate.isObject(frame.result) && rewrite ? rewrite(frame.result) : frame.result
      client.pass(request, result === frame.result ? line : JSON.stringify({ ...frame, result }))
      settle?.(JsonRpc.outcomeOf(frame))
      letGo?.()
    }

    const agent: AgentProcess.AgentProcess = yield* spawn({
      tree: process.tree,
      onFrame: Message.reader(sessionParam, { onMessage, onResponse }),
      onBadLine: (problem) => warn(`torpor: in the agent's output, ${problem}\n`),
      onStderr: warn,
      onEnd: (detail) => {
        endedBecause = detail
        process.tell({ _tag: "Exited" })
        peer.end(detail)
        for (const entry of unanswered.values()) {
          abandon(entry.request, entry, detail)
          entry.letGo?.()
        }
        unanswered.clear()
        onEnd(detail)
      },
    })
    yield* Effect.acquireRelease(
      Effect.sync(() => client.onPressure((isBehind) => (isBehind ? agent.pause() : agent.resume()))),
      (stop) => Effect.sync(stop),
    )

    return {
      process,
      agent,
      peer,
      keep,
      isOpen: () => process.state()._tag !== "Stopped",
      isUnanswered: (id) => unanswered.has(id),
      forward: (request, forwarding = {}) => {
        if (endedBecause !== undefined || !agent.writeLine(request.line)) {
          return abandon(request, forwarding, endedBecause ?? "the agent is stopping")
        }
        if (request.id === undefined) return
        const waiting: Finding = { kind: "request", detail: `the editor waits for ${request.method}` }
        unanswered.get(request.id)?.letGo?.()
        unanswered.set(request.id, { request, ...forwarding, letGo: forwarding.isTurn ? undefined : keep(waiting) })
      },
    } satisfies Upstream
  },
)
