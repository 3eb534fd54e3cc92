/** One run of the wrapped agent's process. The editor's requests and Torpor's own share its pipes. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { Start } from "@torpor/adapters/dialects/acp/Profile"
import { type Fields, fields, text } from "@torpor/adapters/dialects/acp/Wire"
import type { AdapterError } from "../adapter/Adapter.ts"
import * as AgentProcess from "../process/AgentProcess.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import * as JsonRpc from "../wire/JsonRpc.ts"
import type { Settle } from "../wire/Pending.ts"
import type { Editor } from "./Client.ts"
import * as Message from "./Message.ts"

export interface Hooks {
  /** Changes the result before the editor sees it. Give back the same object to leave the line as it is. */
  readonly rewrite?: (result: Fields) => Fields
  /** Runs as the answer is read, once it is on its way to the editor. */
  readonly settle?: Settle<unknown, JsonRpc.RpcError>
}

export interface Wrapper {
  readonly tree: ProcessTree
  readonly process: AgentProcess.AgentProcess
  /** For Torpor's own requests. The editor sees neither them nor their answers. */
  readonly peer: JsonRpc.Peer
  /** Passes on a message of the editor's. A request keeps its id, so that the editor can cancel it. */
  readonly forward: (message: Message.Message, hooks?: Hooks) => void
  /** The editor's requests that the agent has not answered. */
  readonly unanswered: () => ReadonlyArray<Message.Message>
}

export interface Options extends Start {
  readonly tree: ProcessTree
  readonly editor: Editor
  readonly onMessage: (message: Message.Message) => void
  readonly onAnswered: () => void
  readonly onEnd: (detail: string) => void
}

export const spawn: (options: Options) => Effect.Effect<Wrapper, AdapterError, Scope.Scope> = Effect.fnUntraced(
  function* ({ editor, onMessage, onAnswered, onEnd, ...start }: Options) {
    const forwarded = new Map<unknown, { readonly request: Message.Message } & Hooks>()
    const peer = JsonRpc.make({ write: (frame) => agent.write(frame), onIncoming: () => {} })
    let ended: string | undefined

    const abandon = (request: Message.Message, { settle }: Hooks, message: string) => {
      editor.refuse(request, { message: `${message}. Try again.` })
      settle?.(Exit.fail(new JsonRpc.RpcError({ code: null, message })))
    }

    const onResponse = (frame: Fields, line: string) => {
      const entry = forwarded.get(frame.id)
      if (entry === undefined) return isOwn(frame.id) ? void peer.receive(frame) : editor.write(line)
      forwarded.delete(frame.id)
      const { request, rewrite, settle } = entry
      const result = Predicate.isObject(frame.result) && rewrite ? rewrite(frame.result) : frame.result
      editor.pass(request, result === frame.result ? line : JSON.stringify({ ...frame, result }))
      settle?.(Predicate.isNullish(frame.error) ? Exit.succeed(frame.result) : Exit.fail(errorOf(fields(frame.error))))
      onAnswered()
    }

    const agent: AgentProcess.AgentProcess = yield* AgentProcess.spawn({
      ...start,
      onFrame: Message.unbatched((frame, line) => {
        const message = Message.from(frame, line)
        if (message !== undefined) onMessage(message)
        else if ("id" in frame) onResponse(frame, line)
      }),
      onBadLine: (problem) => process.stderr.write(`torpor: in the agent's output, ${problem}\n`),
      onStderr: (text) => process.stderr.write(text),
      onEnd: (detail) => {
        ended = detail
        peer.end(detail)
        for (const entry of forwarded.values()) abandon(entry.request, entry, detail)
        forwarded.clear()
        onEnd(detail)
      },
    })
    yield* Effect.acquireRelease(
      Effect.sync(() => editor.onPressure((isBehind) => (isBehind ? agent.pause() : agent.resume()))),
      (stop) => Effect.sync(stop),
    )

    return {
      tree: start.tree,
      process: agent,
      peer,
      forward: (request: Message.Message, hooks: Hooks = {}) => {
        if (ended !== undefined || !agent.writeLine(request.line))
          abandon(request, hooks, ended ?? "the agent is stopping")
        else if (request.id !== undefined) forwarded.set(request.id, { request, ...hooks })
      },
      unanswered: () => Array.from(forwarded.values(), ({ request }) => request),
    }
  },
)

/** Told by the id alone, since the answer may come after Torpor has stopped waiting for it. */
const isOwn = (id: unknown): boolean => text(id)?.startsWith("torpor-") === true

const errorOf = ({ code, message, data }: Fields) =>
  new JsonRpc.RpcError({
    code: Predicate.isNumber(code) ? code : JsonRpc.Code.internal,
    message: text(message) ?? "an error",
    data,
  })
