/** A throwaway home in which a real agent talks to a mock model. */
import { dirname, join, resolve } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Home from "@torpor/core/config/Home"
import * as Client from "@torpor/core/client/Client"

export interface Options {
  readonly agent?: Sandbox.Agent
  readonly script?: MockModel.Script
  readonly bins?: ReadonlyArray<string>
  readonly command?: Client.Options["command"]
  readonly mcp?: boolean
}

/** Threads unload after 100 ms. When the Scope closes, whatever still runs in the sandbox is killed. */
export const make = Effect.fnUntraced(function* ({ agent = "claude-code", script, bins = [], command, mcp }: Options) {
  const fs = yield* FileSystem
  const model = yield* MockModel.make(script)
  const sandbox = yield* Sandbox.make({
    agent,
    modelUrl: model.url,
    bins: [resolve("node_modules/.bin"), ...bins],
    mcp,
  })
  yield* Effect.addFinalizer(() => Witness.clear(sandbox))

  const home = Home.make(join(sandbox.home, "torpor"))
  const idleUnload = { mode: "enforce", idleTimeoutMs: 100 }
  yield* fs.makeDirectory(dirname(home.configFile))
  yield* fs.writeFileString(home.configFile, JSON.stringify({ executionConnections: { idleUnload } }))
  const env = { ...sandbox.env, ...home.env }
  return { model, sandbox, home, env, client: yield* Client.make({ home, env, command }) }
}, Effect.provide(NodeFileSystem.layer))

export type Rig = Effect.Success<ReturnType<typeof make>>
