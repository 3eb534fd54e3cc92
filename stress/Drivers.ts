/** The two ways in which a user holds a conversation: through the daemon, and through an editor. */
import { spawn } from "node:child_process"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { allowOnce, connect, prompt } from "../packages/cli/test/proxyClient.ts"
import type { Rig } from "./Rig.ts"

export interface Driver {
  /** Sends a message, and waits for its turn. It calls `acknowledge` as soon as Torpor has taken it. */
  readonly say: (text: string, acknowledge?: () => void) => Effect.Effect<void, { readonly message: string }>
  /** Whether a message has an id, and so may be sent again. */
  readonly mayRepeat: boolean
}

export const daemon = ({ client, sandbox }: Rig): Driver => ({
  mayRepeat: true,
  say: Effect.fnUntraced(function* (text, acknowledge) {
    const { id: thread } = yield* client.start({ agent: "claude-code", cwd: sandbox.cwd })
    const sent = yield* client.send({ thread, content: text, messageId: text, approve: "all" })
    acknowledge?.()
    yield* Stream.runDrain(client.turn(sent))
  }),
})

/** An editor that starts its agent again when that has died, and loads the session that it had. Its windows take turns. */
export const editor = (
  { client, env, sandbox: { cwd } }: Rig,
  torpor: ReadonlyArray<string>,
  windowCount: number,
): Driver => {
  const open = () => {
    const [program = "", ...args] = torpor
    const child = spawn(program, [...args, "acp", "--", "claude-agent-acp"], { cwd, env })
    child.stdin.on("error", () => {})
    child.stderr.resume()
    const exited = new Promise((resolve) => child.on("exit", resolve))
    const died = Effect.andThen(
      Effect.promise(() => exited),
      Effect.fail({ message: "the proxy died" }),
    )
    const agent = connect(child, { "session/request_permission": allowOnce })
    const call = (method: string, params: object) =>
      Effect.flatMap(Effect.raceFirst(agent.call(method, params), died), ({ result, error }) =>
        error ? Effect.fail({ message: `${method}: ${JSON.stringify(error)}` }) : Effect.succeed(result),
      )
    return { child, call, isGreeted: false, shows: "" }
  }
  const windows: Array<ReturnType<typeof open>> = []
  let messages = 0
  let sessionId: string | undefined
  let wasAnswered = false

  return {
    mayRepeat: false,
    say: Effect.fnUntraced(function* (text, acknowledge) {
      const place = messages++ % windowCount
      const last = windows[place]
      const now = (windows[place] = last?.child.signalCode === null && last.child.exitCode === null ? last : open())
      if (!now.isGreeted) yield* now.call("initialize", { protocolVersion: 1, clientCapabilities: {} })
      now.isGreeted = true
      // A proxy that dies as it answers `session/new` leaves no record of the session, which has no message yet.
      const isRecorded = Effect.isSuccess(client.get({ thread: sessionId ?? "" }))
      if (now.shows !== sessionId && !wasAnswered && !(yield* isRecorded)) sessionId = undefined
      if (sessionId === undefined) sessionId = (yield* now.call("session/new", { cwd, mcpServers: [] })).sessionId
      else if (now.shows !== sessionId) yield* now.call("session/load", { sessionId, cwd, mcpServers: [] })
      now.shows = sessionId ?? ""
      // ACP has no acknowledgement but the turn's end.
      yield* now.call("session/prompt", prompt(sessionId ?? "", text))
      wasAnswered = true
      acknowledge?.()
    }),
  }
}
