/** A user's shell: the built CLI, a throwaway home, and a real agent that talks to a mock model. */
import { spawn, spawnSync } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import { expect, inject } from "vitest"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"
import type * as Config from "@torpor/core/config/Config"
import * as Home from "@torpor/core/config/Home"
import type { ThreadView } from "@torpor/core/model/View"

export const TORPOR = inject("torpor")

export const hasPty = spawnSync("script", ["--version"], { encoding: "utf8" }).stdout?.includes("util-linux")

export interface Options extends Partial<Omit<Sandbox.Options, "modelUrl">> {
  readonly config?: Config.Input
  readonly script?: MockModel.Script
  /** `TORPOR_HOME`, as the user would write it in the workspace. */
  readonly home?: string
  readonly env?: Record<string, string>
}

export interface RunOptions {
  /** Written to stdin, which is then closed. Without it, stdin stays open. */
  readonly input?: string
  readonly env?: Record<string, string>
  readonly cwd?: string
  /** Whether it leads a process group of its own. */
  readonly detached?: boolean
}

export interface Ended {
  readonly code: number | null
  readonly stdout: string
  readonly stderr: string
}

/** When the Scope closes, whatever still runs in the sandbox is killed. */
export const make = Effect.fnUntraced(
  function* (options: Options = {}) {
    const { agent = "claude-code", bins = [resolve("node_modules/.bin")], mcp, furnish } = options
    const model = yield* MockModel.make(options.script)
    const sandbox = yield* Sandbox.make({ agent, modelUrl: model.url, bins, mcp, furnish })
    yield* Effect.addFinalizer(() => Witness.clear(sandbox))
    const env = { ...sandbox.env, ...options.env, TORPOR_HOME: options.home ?? join(sandbox.home, "torpor") }
    const home = Home.make(resolve(sandbox.cwd, env.TORPOR_HOME))

    const writeConfig = (config: Config.Input | string) => {
      mkdirSync(dirname(home.configFile), { recursive: true })
      writeFileSync(home.configFile, typeof config === "string" ? config : JSON.stringify(config))
    }
    if (options.config) writeConfig(options.config)

    /** Starts any program in the sandbox. */
    const launch = ([program, ...args]: ReadonlyArray<string>, { input, detached, ...rest }: RunOptions = {}) => {
      const child = spawn(program!, args, { cwd: rest.cwd ?? sandbox.cwd, env: { ...env, ...rest.env }, detached })
      const seen = { stdout: "", stderr: "" }
      child.stdout.setEncoding("utf8").on("data", (text) => (seen.stdout += text))
      child.stderr.setEncoding("utf8").on("data", (text) => (seen.stderr += text))
      child.stdin.on("error", () => {})
      if (input !== undefined) child.stdin.end(input)
      const ended = new Promise<Ended>((resolve) => child.on("close", (code) => resolve({ code, ...seen })))
      return {
        child,
        ended: Effect.promise(() => ended),
        /** Waits until it has printed that, on either stream, and returns all that it has printed. */
        sees: (text: string) =>
          eventually(
            Effect.sync(() => seen.stdout + seen.stderr),
            (all) => all.includes(text),
          ),
      }
    }

    const start = (args: ReadonlyArray<string>, options?: RunOptions) =>
      launch([process.execPath, TORPOR, ...args], options)
    /** Starts the CLI on a terminal of 100 by 30. Both of its streams arrive as stdout. Needs `hasPty`. */
    const onPty = (args: ReadonlyArray<string>, env?: RunOptions["env"]) => {
      const words = [process.execPath, TORPOR, ...args].map((word) => `'${word.replaceAll("'", `'\\''`)}'`)
      const line = `stty cols 100 rows 30; exec ${words.join(" ")}`
      return launch(["script", "-qec", line, "/dev/null"], { env: { TERM: "xterm", ...env } })
    }
    const run = (args: ReadonlyArray<string>, options?: RunOptions) => Effect.suspend(() => start(args, options).ended)

    /** Runs a command that must succeed, and returns its stdout. */
    const ok = (...args: ReadonlyArray<string>) =>
      Effect.map(run(args), ({ code, stdout, stderr }) => {
        expect(code, stderr).toBe(0)
        return stdout
      })

    /** Runs a command that must fail with that code and one line, and returns the line. */
    const fails = (code: number, args: ReadonlyArray<string>, options?: RunOptions) =>
      Effect.map(run(args, options), (ended) => {
        const stderr = ended.stderr.replace(/^(Unloading is off|·).*\n/gm, "")
        expect({ code: ended.code, stderr }).toEqual({ code, stderr: expect.stringMatching(/^torpor: .+\n$/) })
        return stderr
      })

    const json = (...args: ReadonlyArray<string>) => Effect.map(ok(...args, "--json"), (text) => JSON.parse(text))
    const view = (thread: string): Effect.Effect<ThreadView> => json("why", thread)
    const until = (thread: string, predicate: (view: ThreadView) => boolean) => eventually(view(thread), predicate)

    return { model, sandbox, env, home, writeConfig, launch, start, onPty, run, ok, fails, json, view, until }
  },
  Effect.provide(NodeFileSystem.layer),
  Effect.orDie,
)
