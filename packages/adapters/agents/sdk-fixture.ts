/** A program on the real Agent SDK, which runs Claude Code either as it is or through `torpor-claude`. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { dirname, join, resolve } from "node:path"
import { createInterface } from "node:readline"
import { PassThrough } from "node:stream"
import * as Effect from "effect/Effect"
import * as Sdk from "../../../agents/node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs"
import { asleep } from "../../cli/test/proxyDesk.ts"
import * as Terminal from "../../cli/test/Terminal.ts"
import { eventually } from "../src/testing/LiveHost.ts"

export { Sdk }

export const CLAUDE = resolve("node_modules/.bin/claude")
export const DROP_IN = join(dirname(Terminal.TORPOR), "torpor-claude.js")

/** `eager` unloads and sleeps after 100 ms, and `patient` after ten minutes. */
export type Through = "plain" | "eager" | "patient"

export const allow: Sdk.CanUseTool = async (_, updatedInput) => ({ behavior: "allow", updatedInput })

/** An MCP server in the program's own process. Its tool `count` answers with the number of its calls. */
export const counter = () => {
  let calls = 0
  const count = Sdk.tool("count", "Counts its calls.", {}, async () => ({
    content: [{ type: "text", text: `call ${++calls}` }],
  }))
  return Sdk.createSdkMcpServer({ name: "own", tools: [count] })
}

export const desk = Effect.fnUntraced(function* (through: Through, options: Terminal.Options = {}) {
  const idleUnload = { mode: "enforce", ...(through === "eager" && { idleTimeoutMs: 100 }) } as const
  const terminal = yield* Terminal.make({ config: { executionConnections: { idleUnload } }, ...options })

  const open = Effect.fnUntraced(function* (options: Sdk.Options = {}) {
    const prompt = new PassThrough({ objectMode: true })
    /** Every line that the program was sent, and those of them that the SDK handed on. */
    const [frames, messages]: Array<Array<any>> = [[], []]
    let child!: ChildProcessWithoutNullStreams
    let stderr = ""
    const query = Sdk.query({
      prompt,
      options: {
        cwd: terminal.sandbox.cwd,
        pathToClaudeCodeExecutable: through === "plain" ? CLAUDE : DROP_IN,
        permissionMode: "default",
        canUseTool: allow,
        ...options,
        env: { ...terminal.env, ...options.env },
        spawnClaudeCodeProcess: ({ command, args, cwd, env }) => {
          child = spawn(command, args, { cwd, env })
          child.stderr.on("data", (text) => (stderr += text))
          createInterface({ input: child.stdout }).on("line", (line) => frames.push(JSON.parse(line)))
          return child
        },
      },
    })
    const exit = new Promise((resolve) => child.on("close", (code, signal) => resolve(code ?? signal)))
    yield* Effect.addFinalizer(() => Effect.sync(() => query.close()))

    let onResult: (result: any) => void = () => {}
    let failure: unknown
    const read = async () => {
      for await (const message of query) if (messages.push(message) && message.type === "result") onResult(message)
    }
    const ended = read().catch((error) => (failure = error))

    const send = (content: string, fields: Partial<Sdk.SDKUserMessage> = {}) =>
      void prompt.write({ type: "user", message: { role: "user", content }, parent_tool_use_id: null, ...fields })
    /** Sends a message, and gives the next result. */
    const turn = (content: string, fields?: Partial<Sdk.SDKUserMessage>) =>
      Effect.callback<any>((resume) => {
        onResult = (result) => resume(Effect.succeed(result))
        void ended.then(() => resume(Effect.die(new Error(`The agent has gone: ${String(failure)} ${stderr}`))))
        send(content, fields)
      })
    const say = (content: string, fields?: Partial<Sdk.SDKUserMessage>) =>
      Effect.map(turn(content, fields), (result): string => result.result ?? result.errors.join())

    const stillAwake = Effect.flatMap(terminal.run(["ps", "--json"]), ({ stdout }) =>
      Effect.die(new Error(`It stays awake after ${JSON.stringify(frames.at(-1))}: ${stderr} ${stdout}`)),
    )
    /** Waits until the drop-in is a sleeping shell, if it is an eager one. */
    const rest = through === "eager" ? Effect.catchDefect(asleep({ child }), () => stillAwake) : Effect.void
    const call = <A>(request: (query: Sdk.Query) => Promise<A>) => Effect.promise(() => request(query))
    const quit = Effect.promise(() => (prompt.end(), exit))
    const exited = Effect.promise(() => exit)
    const sees = (test: (frame: any) => boolean) =>
      eventually(
        Effect.sync(() => frames.some(test)),
        Boolean,
      )
    return { query, child, frames, messages, send, turn, say, call, rest, quit, exited, sees, stderr: () => stderr }
  })

  /** The sandbox's only thread. */
  const thread = Effect.map(terminal.json("ps"), ([only, ...others]) => {
    if (others.length > 0) throw new Error("There is more than one thread.")
    return only
  })
  /** The last request of a conversation to the model. */
  const lastRequest = Effect.map(terminal.model.requests, (all) => all.findLast(({ side }) => !side)!)
  return { ...terminal, cwd: terminal.sandbox.cwd, open, thread, lastRequest }
})

export type Desk = Effect.Success<ReturnType<typeof desk>>
export type Program = Effect.Success<ReturnType<Desk["open"]>>
