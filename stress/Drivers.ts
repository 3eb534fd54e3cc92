/** The ways in which a user holds a conversation: through the daemon, an editor, or a program that speaks stream-json. */
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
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

/** A program that starts `torpor claude` again when that has died, and resumes the session that it had. */
export const program = ({ env, sandbox: { cwd } }: Rig, [node = "", ...torpor]: ReadonlyArray<string>): Driver => {
  let sessionId: string | undefined
  let onTurnEnd = (_failure: string | undefined) => {}
  const open = () => {
    const flags = ["--input-format=stream-json", "--output-format=stream-json", "--verbose", "--allowed-tools=Bash"]
    const resume = sessionId === undefined ? [] : [`--resume=${sessionId}`]
    const child = spawn(node, [...torpor, "claude", ...flags, ...resume], { cwd, env })
    child.stdin.on("error", () => {})
    child.stderr.resume()
    createInterface({ input: child.stdout }).on("line", (line) => {
      const frame = line.endsWith("}") ? JSON.parse(line) : {}
      if (frame.subtype === "init") sessionId = frame.session_id
      if (frame.startup_failure_reason === "resume_target_not_found") sessionId = undefined
      // Claude Code may also end a turn of its own, after a resume.
      if (frame.type === "result" && frame.user_message_uuid === uuid) onTurnEnd(frame.is_error ? line : undefined)
    })
    return child.on("exit", () => {
      running = undefined
      onTurnEnd("the drop-in exited")
    })
  }
  let running: ReturnType<typeof open> | undefined
  let uuid = ""

  return {
    mayRepeat: false,
    say: (content, acknowledge) =>
      Effect.callback((resume) => {
        // As in ACP, there is no acknowledgement but the turn's end.
        onTurnEnd = (message) =>
          resume(message === undefined ? Effect.sync(() => acknowledge?.()) : Effect.fail({ message }))
        uuid = crypto.randomUUID()
        running ??= open()
        running.stdin.write(`${JSON.stringify({ type: "user", uuid, message: { role: "user", content } })}\n`)
      }),
  }
}
