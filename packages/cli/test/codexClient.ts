/** A bare client of Codex's app-server that keeps every frame, for plain Codex or for the drop-in. */
import type { ChildProcessWithoutNullStreams } from "node:child_process"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { connect as connectRpc, type Frame, type Serve } from "./proxyClient.ts"

export type { Frame, Serve }

export const turn = (threadId: string, text: string, params: object = {}) => ({
  threadId,
  input: [{ type: "text", text }],
  ...params,
})

export const connect = (child: ChildProcessWithoutNullStreams, services: Record<string, Serve> = {}) => {
  const { frames, send, begin, call, request } = connectRpc(child, services)

  /** Waits for a notification or a request of Codex's, and gives its parameters. */
  const sees = (method: string, test: (params: Frame) => boolean = () => true): Effect.Effect<Frame> =>
    Effect.sync(() => frames.find((frame) => frame.method === method && test(frame.params))?.params).pipe(
      Effect.repeat({ until: (found) => found !== undefined, schedule: Schedule.spaced(10) }),
    )
  const ended = (turnId: string) =>
    Effect.map(
      sees("turn/completed", (params) => params.turn.id === turnId),
      (params): Frame => params.turn,
    )

  return {
    frames,
    send,
    begin,
    call,
    request,
    sees,
    ended,
    initialize: (capabilities: object = { experimentalApi: true }) =>
      Effect.tap(request("initialize", { clientInfo: { name: "test", version: "1" }, capabilities }), () =>
        Effect.sync(() => send({ method: "initialized" })),
      ),
    open: (params: object = {}): Effect.Effect<string> =>
      Effect.map(request("thread/start", params), ({ thread }) => thread.id),
    /** Runs a turn, and returns the text of the reply. */
    ask: (threadId: string, text: string, params?: object): Effect.Effect<string> =>
      request("turn/start", turn(threadId, text, params)).pipe(
        Effect.flatMap((result) => ended(result.turn.id)),
        Effect.map(({ items, error }) => error?.message ?? items.at(-1)?.text),
      ),
  }
}

export type Client = ReturnType<typeof connect>
