/** A bare ACP client that keeps every frame, for a plain agent or for the proxy. */
import type { ChildProcessWithoutNullStreams } from "node:child_process"
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"

export type Frame = Record<string, any>

/** Gives the result for a request of the agent's, or nothing to leave it unanswered. */
export type Serve = (request: Frame) => object | undefined

export const allowOnce: Serve = ({ params }) => ({
  outcome: { outcome: "selected", optionId: params.options.find((_: Frame) => _.kind === "allow_once").optionId },
})

export const connect = (child: ChildProcessWithoutNullStreams, services: Record<string, Serve> = {}) => {
  const frames: Array<Frame> = []
  const lines: Array<string> = []
  const waiting = new Map<number, (frame: Frame) => void>()
  let count = 0
  const send = (frame: Frame) => void child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`)

  // A line that is no JSON throws here, and so fails the test.
  createInterface({ input: child.stdout }).on("line", (line) => {
    // An agent that exits, or is killed, may leave its last line unfinished.
    if (child.stdout.readableEnded) return
    const frame = JSON.parse(line)
    lines.push(line)
    frames.push(frame)
    if (frame.method === undefined) return waiting.get(frame.id)?.(frame)
    if (frame.id === undefined) return
    const serve = services[frame.method]
    const result = serve?.(frame)
    if (serve === undefined) send({ id: frame.id, error: { code: -32601, message: "Method not found" } })
    else if (result !== undefined) send({ id: frame.id, result })
  })

  /** Sends a request at once. The effect waits for its response. */
  const begin = (method: string, params: object) => {
    const id = ++count
    const response = new Promise<Frame>((resolve) => waiting.set(id, resolve))
    send({ id, method, params })
    return Effect.promise(() => response)
  }
  const call = (method: string, params: object = {}) => Effect.suspend(() => begin(method, params))
  const request = (method: string, params?: object) =>
    Effect.map(call(method, params), ({ result, error }): Frame => {
      if (error) throw new Error(`${method}: ${JSON.stringify(error)}`)
      return result
    })

  /** The updates of one kind since that frame. */
  const updates = (kind: string, from = 0): Array<Frame> =>
    frames.slice(from).flatMap(({ params }) => (params?.update?.sessionUpdate === kind ? [params.update] : []))
  const said = (from = 0) =>
    updates("agent_message_chunk", from)
      .map(({ content }) => content.text)
      .join("")

  return {
    frames,
    lines,
    send,
    begin,
    call,
    request,
    updates,
    said,
    initialize: (params: object = {}) =>
      request("initialize", { protocolVersion: 1, clientCapabilities: {}, ...params }),
    open: (cwd: string, params: object = {}): Effect.Effect<string> =>
      Effect.map(request("session/new", { cwd, mcpServers: [], ...params }), ({ sessionId }) => sessionId),
    /** Runs a turn, and returns the text of the reply. */
    ask: (sessionId: string, text: string) =>
      Effect.suspend(() => {
        const from = frames.length
        return Effect.map(request("session/prompt", prompt(sessionId, text)), () => said(from))
      }),
  }
}

export type Client = ReturnType<typeof connect>

export const prompt = (sessionId: string, text: string) => ({ sessionId, prompt: [{ type: "text", text }] })
