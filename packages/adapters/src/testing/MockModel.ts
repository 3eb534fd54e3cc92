/** A scripted model server on loopback, for running real agents with no account and no network. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as HttpServer from "effect/http/HttpServer"
import type { ServeError } from "effect/http/HttpServerError"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { createServer } from "node:http"
import * as Anthropic from "./model/Anthropic.ts"
import * as Chat from "./model/Chat.ts"
import type { Event } from "./model/Dialect.ts"
import * as Gemini from "./model/Gemini.ts"
import * as Reply from "./model/Reply.ts"
import * as Request from "./model/Request.ts"
import * as Responses from "./model/Responses.ts"
import { errands, type Script, steered } from "./model/Script.ts"

export type { Reply } from "./model/Reply.ts"
export type { Request } from "./model/Request.ts"
export { type Script, steered }

export interface MockModel {
  /** `http://127.0.0.1:PORT`, with no path. */
  readonly url: string
  /** Every request for a reply so far, oldest first, side requests included. Each is recorded before it is answered. */
  readonly requests: Effect.Effect<ReadonlyArray<Request.Request>>
  /**
   * How many times the model was asked to answer this message. Follow-ups after a tool call, later turns that carry
   * it as history, and side requests do not count. An agent's retry after an HTTP error does.
   */
  readonly runs: (message: string) => Effect.Effect<number>
  /** The latest request to answer this message. Waits if there is none yet. */
  readonly asked: (message: string) => Effect.Effect<Request.Request>
}

const dialects = [Anthropic.dialect, Responses.dialect, Chat.dialect, Gemini.dialect]

/** The one error shape that the clients of all four APIs can read. */
const fail = ({ status, error }: Reply.Failure) =>
  HttpServerResponse.jsonUnsafe(
    { type: "error", error: { type: "mock_error", code: status, message: error } },
    { status },
  )

const frame = (event: Event) =>
  Sse.encoder.write({
    _tag: "Event",
    id: undefined,
    event: (typeof event === "string" ? undefined : event.type) ?? "message",
    data: typeof event === "string" ? event : JSON.stringify(event),
  })

const answers = (message: string) => (request: Request.Request) => !request.side && request.prompt === message.trim()

/**
 * Serves until the scope closes, which also drops replies still held back. Side requests go to `sideScript`, so
 * `script` sees only the turns of a conversation.
 */
export const make: (script?: Script, sideScript?: Script) => Effect.Effect<MockModel, ServeError, Scope.Scope> =
  Effect.fnUntraced(function* (script = steered, sideScript = errands) {
    const log = yield* SubscriptionRef.make<ReadonlyArray<Request.Request>>([])

    const respond = Effect.gen(function* () {
      const { url, headers, text } = yield* HttpServerRequest
      const path = url.replace(/\?.*/, "")
      if (/count_?tokens$/i.test(path)) return HttpServerResponse.jsonUnsafe({ input_tokens: 1, totalTokens: 1 })
      const dialect = dialects.find((dialect) => dialect.path.test(path))
      if (!dialect) return fail({ status: 404, error: `The mock model does not serve ${path}.` })

      const body = yield* text
      const request = Request.make({ dialect: dialect.name, path, headers, body }, yield* dialect.read(body, path))
      yield* SubscriptionRef.update(log, (requests) => [...requests, request])

      const reply = request.side ? sideScript(request) : script(request)
      const answer = Reply.resolve(Effect.isEffect(reply) ? yield* reply : reply, request.tools)
      if ("error" in answer) return fail(answer)
      if (!request.stream) return HttpServerResponse.jsonUnsafe(dialect.whole(answer, request.model))
      return HttpServerResponse.text(dialect.events(answer, request.model).map(frame).join(""), {
        contentType: "text/event-stream",
      })
    }).pipe(
      // 400, because an agent would retry a 500 for minutes and hide the cause.
      Effect.catch((error) =>
        Effect.succeed(fail({ status: 400, error: `The mock model cannot read this request: ${error.message}` })),
      ),
      Effect.catchDefect((defect) =>
        Effect.succeed(fail({ status: 400, error: `The mock model's script threw: ${String(defect)}` })),
      ),
      Effect.interruptible,
    )

    // An idle connection is never timed out: an agent that reused it at that moment would send its request twice.
    const node = createServer({ keepAliveTimeout: 0 })
    const server = yield* NodeHttpServer.make(() => node, {
      host: "127.0.0.1",
      port: 0,
      disablePreemptiveShutdown: true,
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => node.closeAllConnections()))
    yield* server.serve(respond)

    const requests = SubscriptionRef.get(log)
    return {
      url: HttpServer.formatAddress(server.address),
      requests,
      runs: (message) => Effect.map(requests, (all) => all.filter(answers(message)).length),
      asked: (message) =>
        SubscriptionRef.changes(log).pipe(
          Stream.map((all) => all.findLast(answers(message))),
          Stream.filter((request) => request !== undefined),
          Stream.runHead,
          Effect.map(Option.getOrThrow),
        ),
    }
  })
