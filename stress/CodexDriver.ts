/** A desktop client of Codex's, which starts its app-server again when that has died, and resumes the thread that it had. */
import { spawn } from "node:child_process"
import * as Effect from "effect/Effect"
import { connect, turn } from "../packages/cli/test/codexClient.ts"
import type { Driver } from "./Drivers.ts"
import type { Rig } from "./Rig.ts"

/** With its MCP server started at each wake, the thread always has something to free. */
const settings = {
  sandbox: "danger-full-access",
  approvalPolicy: "never",
  config: { "features.mcp_lazy_stdio_startup": false },
}

export const make = ({ env, sandbox: { cwd } }: Rig, [program = "", ...args]: ReadonlyArray<string>): Driver => {
  const start = () => {
    const child = spawn(program, [...args, "codex", "app-server"], { cwd, env })
    child.stdin.on("error", () => {})
    child.stderr.resume()
    const exited = new Promise((resolve) => child.on("exit", resolve))
    const died = Effect.andThen(
      Effect.promise(() => exited),
      Effect.fail({ message: "the drop-in died" }),
    )
    const client = connect(child)
    const call = (method: string, params: object) =>
      Effect.flatMap(Effect.raceFirst(client.call(method, params), died), ({ result, error }) =>
        error ? Effect.fail({ message: `${method}: ${error.message}` }) : Effect.succeed(result),
      )
    return { child, client, call, died, isGreeted: false, hasThread: false }
  }
  let last: ReturnType<typeof start> | undefined
  let threadId: string | undefined
  let wasAnswered = false

  return {
    mayRepeat: false,
    say: Effect.fnUntraced(function* (text, acknowledge) {
      const now = (last = last?.child.signalCode === null && last.child.exitCode === null ? last : start())
      if (!now.isGreeted) yield* now.call("initialize", { clientInfo: { name: "kills", version: "1" } })
      now.isGreeted = true
      if (!now.hasThread) {
        // Codex cannot resume a thread of which it has saved nothing.
        const isSaved =
          threadId !== undefined &&
          (wasAnswered || (yield* Effect.isSuccess(now.call("thread/turns/list", { threadId }))))
        const opened = yield* isSaved
          ? now.call("thread/resume", { threadId, ...settings })
          : now.call("thread/start", settings)
        threadId = opened.thread.id
        now.hasThread = true
      }
      const started = yield* now.call("turn/start", turn(threadId ?? "", text))
      const { status } = yield* Effect.raceFirst(now.client.ended(started.turn.id), now.died)
      if (status !== "completed") return yield* Effect.fail({ message: `the turn is ${status}` })
      wasAnswered = true
      acknowledge?.()
    }),
  }
}
