/** A user's machine: the installed package with its `.cmd` launchers, a throwaway home, and a mock model. */
import assert from "node:assert/strict"
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { test } from "node:test"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import spawn from "cross-spawn"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { LiveHost, MockModel, Sandbox, Witness } from "torpor-runtime/testing"
import type { ThreadView } from "@torpor/core/model/View"

export const MODULES = join(import.meta.dirname, "../node_modules")
export const BINS = join(MODULES, ".bin")
export const CLI = join(MODULES, "torpor-runtime/dist/cli")

export const it = (name: string, body: () => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>) =>
  void test(name, { timeout: 240_000 }, () => Effect.runPromise(Effect.scoped(Effect.gen(body))))

export const until = <A>(look: () => A, predicate: (value: A) => boolean = Boolean) =>
  LiveHost.eventually(Effect.sync(look), predicate)

/** By Node's word, so that no code of Torpor's is its own witness. */
export const isAlive = (pid: number) => {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

export const isUnloaded = ({ state }: ThreadView) => state === "unloaded"
export const pidsOf = ({ processes }: ThreadView, role: string) =>
  processes.filter((_) => _.role === role).map((_) => _.pid)

export const enforce = { executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 300 } } } as const

/** The message that has the MCP server `parent` start a job, which runs until that file exists. */
export const buildUntil = (file: string) => `mcp: parent start ${JSON.stringify({ until: file })}`

export const make = Effect.fnUntraced(
  function* ({ config = {}, furnish }: { readonly config?: object; readonly furnish?: ReadonlyArray<"parent"> } = {}) {
    const model = yield* MockModel.make()
    const sandbox = yield* Sandbox.make({ agent: "claude-code", bins: [BINS], furnish, modelUrl: model.url })
    yield* Effect.addFinalizer(() => Witness.clear(sandbox))
    const home = join(sandbox.env.LOCALAPPDATA!, "torpor")
    const configure = (values: object) => writeFileSync(join(home, "config.json"), JSON.stringify(values))
    mkdirSync(home, { recursive: true })
    configure(config)

    const launch = ([program, ...args]: ReadonlyArray<string>, env: object = {}) =>
      spawn(program!, args, { cwd: sandbox.cwd, env: { ...sandbox.env, ...env } }) as any
    const run = (command: ReadonlyArray<string>, env?: object) =>
      Effect.promise(async () => {
        const child = launch(command, env)
        child.stdin.end()
        const exit = new Promise((resolve) => child.on("exit", resolve))
        const [code, stdout, stderr] = await Promise.all([exit, text(child.stdout), text(child.stderr)])
        return { code, stdout, stderr }
      })
    const torpor = [process.execPath, join(CLI, "torpor.js")]
    /** Runs a command of Torpor's that must succeed, and gives its stdout. */
    const ok = (...args: ReadonlyArray<string>) =>
      Effect.map(run([...torpor, ...args]), ({ code, stdout, stderr }) => {
        assert.equal(code, 0, stdout + stderr)
        return stdout
      })
    const json = (...args: ReadonlyArray<string>) => Effect.map(ok(...args, "--json"), (said) => JSON.parse(said))
    const view = (thread: string): Effect.Effect<ThreadView> => json("why", thread)
    const write = (name: string, content = "") => {
      const file = join(sandbox.cwd, name)
      mkdirSync(dirname(file), { recursive: true })
      writeFileSync(file, content)
      return file
    }
    return {
      ...{ model, sandbox, home, torpor, configure, launch, run, ok, json, view, write },
      untilView: (thread: string, predicate: (view: ThreadView) => boolean) =>
        LiveHost.eventually(view(thread), predicate),
    }
  },
  Effect.provide(NodeFileSystem.layer),
  Effect.orDie,
)
