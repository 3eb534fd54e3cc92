/** Any agent that speaks the Agent Client Protocol. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { type Adapter, AdapterError } from "@torpor/core/adapter/Adapter"
import * as AgentProcess from "@torpor/core/adapter/AgentProcess"
import { Update } from "@torpor/core/thread/Event"
import * as JsonRpc from "@torpor/core/wire/JsonRpc"
import type { Options } from "../Agents.ts"

const isUpdate = Schema.is(Schema.Struct({ update: Update }))
const isSession = Schema.is(Schema.Struct({ sessionId: Schema.String }))

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify: () => Effect.succeed({}),
  launch: Effect.fnUntraced(function* ({ session: { cwd }, env, tree, emit }) {
    let sessionId: string | undefined
    const peer = JsonRpc.make({
      write: (frame) => agent.write(frame),
      onIncoming: ({ id, params }) => {
        if (id !== undefined) peer.reject(id, { code: JsonRpc.Code.method, message: "Method not found" })
        else if (sessionId !== undefined && isUpdate(params)) emit({ _tag: "Update", update: params.update })
      },
    })
    const onEnd = (detail: string) => {
      peer.end(detail)
      emit({ _tag: "Exited", detail })
    }
    const agent: AgentProcess.AgentProcess = yield* AgentProcess.spawn({
      command,
      cwd,
      env,
      tree,
      onEnd,
      onFrame: peer.receive,
      onBadLine: (text) => emit({ _tag: "Note", text }),
    })
    const request = (method: string, params: object) =>
      Effect.mapError(peer.request(method, params), ({ message }) => new AdapterError({ kind: "agent", message }))
    return {
      open: Effect.fnUntraced(function* ({ resume }) {
        yield* request("initialize", { protocolVersion: 1, clientCapabilities: {} })
        const result = yield* request(resume === null ? "session/new" : "session/load", {
          ...(resume !== null && { sessionId: resume }),
          cwd,
          mcpServers: [],
        })
        sessionId = isSession(result) ? result.sessionId : (resume ?? "")
        return { nativeSessionId: sessionId, accepted: {} }
      }),
      submit: ({ id, content }) =>
        Effect.sync(() =>
          peer.call("session/prompt", { sessionId, prompt: content }, (exit) =>
            emit({
              _tag: "TurnEnded",
              messageId: id,
              outcome: Exit.isSuccess(exit) ? { state: "completed" } : { state: "failed", detail: String(exit.cause) },
            }),
          ),
        ),
      cancel: Effect.sync(() => peer.notify("session/cancel", { sessionId })),
      answer: () => Effect.void,
      configure: () => new AdapterError({ kind: "invalid", message: "settings cannot be changed yet" }),
      close: { ...agent.close, persistence: Effect.map(agent.exit, (status) => `the agent exited with ${status}`) },
    }
  }),
})
