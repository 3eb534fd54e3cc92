/** One subject's own sandbox and mock model, and the ways to run a program there. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, realpathSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"
import type * as Config from "@torpor/core/config/Config"
import * as Home from "@torpor/core/config/Home"
import { allowOnce, type Client, connect } from "../packages/cli/test/proxyClient.ts"

/** The folder in which `Runner.ts` has built the CLI. */
const build = process.env.BENCH_BUILD ?? ""
const root = join(import.meta.dirname, "..")

export const bins: ReadonlyArray<string> = [join(root, "node_modules/.bin"), join(root, "agents/node_modules/.bin")]

/** Every subject runs the same Claude Code. */
const CLAUDE_CODE_EXECUTABLE = realpathSync(join(root, "node_modules/.bin/claude"))

export type Command = ReadonlyArray<string>

export const torpor = (...args: Command): readonly [string, ...Command] => [
  process.execPath,
  join(build, "cli/torpor.js"),
  ...args,
]

/** How the mock model begins its reply to an ordinary message. */
export const REPLY = "You said"

/** Calls `mark` when the output has this text. */
export interface Watch {
  readonly text: string
  readonly mark: () => void
}

export interface Editor extends Client {
  /** Runs a turn, and calls `mark` at the first text of the reply. */
  readonly turn: (session: string, text: string, mark: () => void) => Effect.Effect<string>
  /** Closes the program's input, and waits until it has left. */
  readonly close: Effect.Effect<unknown>
}

export interface Site {
  readonly sandbox: Sandbox.Sandbox
  readonly model: MockModel.MockModel
  readonly home: Home.Home
  readonly env: Record<string, string>
  /** Runs a command to its end, and gives its output. It dies if that fails, or lacks the text to watch for. */
  readonly run: (command: Command, watch?: Watch) => Effect.Effect<string>
  /** Starts an ACP program, and initializes it. */
  readonly editor: (command: Command) => Effect.Effect<Editor>
  /** Waits until no more than this many processes are left. */
  readonly drained: (count: number) => Effect.Effect<unknown>
  /** Waits until this many drop-ins are asleep. */
  readonly asleep: (count: number) => Effect.Effect<unknown>
}

export interface Options {
  readonly agent?: Sandbox.Agent
  readonly config?: Config.Input
  /** Gives every Node program a compile cache, which a peer does not have as it is installed. */
  readonly cached?: boolean
}

export const make: (options?: Options) => Effect.Effect<Site, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ agent = "claude-code", config = {}, cached = false }: Options = {}) {
    const model = yield* MockModel.make()
    const sandbox = yield* Sandbox.make({ agent, modelUrl: model.url, bins })
    yield* Effect.addFinalizer(() => Witness.clear(sandbox))
    const folder = join(sandbox.home, "torpor")
    const home = Home.make(folder)
    mkdirSync(folder)
    writeFileSync(home.configFile, JSON.stringify(config))

    const cache = cached ? { NODE_COMPILE_CACHE: join(build, "compile-cache") } : undefined
    const env = { ...sandbox.env, CLAUDE_CODE_EXECUTABLE, ...cache, ...home.env }
    const start = ([file = "", ...args]: Command) => spawn(file, args, { cwd: sandbox.cwd, env })

    const run: Site["run"] = (command, watch) =>
      Effect.promise(async () => {
        const child = start(command)
        let [output, errors, isSeen] = ["", "", false]
        child.stdin.end()
        child.stderr.setEncoding("utf8").on("data", (text) => (errors += text))
        child.stdout.setEncoding("utf8").on("data", (text) => {
          output += text
          if (watch && (isSeen ||= output.includes(watch.text))) watch.mark()
        })
        const [code] = await once(child, "close")
        if (code === 0 && (isSeen || !watch)) return output
        throw new Error(`${command.join(" ")} ended with ${code}: ${output.slice(-500)}${errors}`)
      })

    const editor: Site["editor"] = Effect.fnUntraced(function* (command) {
      const child = start(command)
      const closed = once(child, "close")
      child.stderr.resume()
      const client = connect(child, { "session/request_permission": allowOnce })
      yield* client.initialize()
      const turn: Editor["turn"] = (session, text, mark) =>
        Effect.suspend(() => {
          client.frames.length = client.lines.length = 0
          const look = (data: Buffer) => data.includes("agent_message_chunk") && mark()
          child.stdout.on("data", look)
          return Effect.tap(client.ask(session, text), () => Effect.sync(() => child.stdout.off("data", look)))
        })
      return { ...client, turn, close: Effect.promise(() => (child.stdin.end(), closed)) }
    })

    const drained = (count: number) => eventually(Witness.pids(sandbox), ({ length }) => length <= count)
    // Each is a shell, its subshell and `dd`.
    const asleep = (count: number) => eventually(Witness.sleepers(sandbox), ({ length }) => length === 3 * count)
    return { sandbox, model, home, env, run, editor, drained, asleep }
  },
  Effect.provide(NodeFileSystem.layer),
  Effect.orDie,
)

/** Dies unless the model's latest request carried the earlier turns. A subject that starts afresh has not resumed. */
export const resumed = ({ model }: Pick<Site, "model">): Effect.Effect<void> =>
  Effect.map(model.asked("hello"), ({ userTexts }) => {
    if (userTexts.length < 2) throw new Error("The conversation was not resumed.")
  })
