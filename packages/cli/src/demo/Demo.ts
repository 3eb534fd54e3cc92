/** Sets the demo's stage: an agent, a mock model and a host, all in a throwaway home. */
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as Sandbox from "@torpor/adapters/testing/Sandbox"
import * as Torpor from "@torpor/adapters/Torpor"
import * as Program from "@torpor/adapters/files/Program"
import type * as Config from "@torpor/core/config/Config"
import * as Home from "@torpor/core/config/Home"
import { invalid } from "@torpor/core/model/TorporError"
import * as Pty from "@torpor/core/process/Pty"
import * as Environment from "@torpor/core/thread/Environment"
import { versionOf } from "../commands/Doctor.ts"
import type { Handler } from "../Connect.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import * as Tour from "./Tour.ts"

const { bold } = Text.styles(process.stdout)

/** The development dependency, or else the one on PATH. One that cannot tell its version is not installed properly. */
const findClaude = Effect.fnUntraced(function* ({ env, cwd }: Sandbox.Sandbox) {
  const dependency = yield* Effect.try(() => {
    const manifest = createRequire(import.meta.url).resolve("@anthropic-ai/claude-code/package.json")
    return [join(dirname(manifest), "../../.bin/claude")]
  }).pipe(Effect.orElseSucceed(() => []))
  for (const name of [...dependency, "claude"]) {
    const path = Program.locate(name, Environment.ofProcess(), cwd)
    const version = path === undefined ? undefined : yield* versionOf(path, env)
    if (path !== undefined && version !== undefined) return { path, version }
  }
  return undefined
})

export const demo: Handler<object> = Effect.fnUntraced(function* () {
  // A terminal that closes ends the demo as Ctrl-C does: with everything cleaned up.
  process.on("SIGHUP", () => process.kill(process.pid, "SIGTERM"))
  const unstaged = Effect.mapError(({ message }: Error) => invalid(`The demo cannot be set up: ${message}`))
  const model = yield* unstaged(MockModel.make(Tour.script))
  // On Windows, Claude Code may have no shell, so an MCP server starts the job.
  const isWindows = process.platform === "win32"
  const furnish = isWindows ? (["parent"] as const) : []
  const sandbox = yield* unstaged(Sandbox.make({ agent: "claude-code", modelUrl: model.url, furnish }))
  const claude = yield* findClaude(sandbox)

  const tiny = fileURLToPath(new URL("demo-agent.js", import.meta.url))
  const [agent, settings]: [string, Config.Agent] = claude
    ? ["claude-code", { command: [claude.path] }]
    : ["tiny", { command: [process.execPath, tiny], idleEvidence: "processes" }]
  yield* Output.print(
    claude
      ? `${bold("Torpor")} on the real Claude Code ${claude.version}, with a mock model and no network.`
      : `Claude Code is not installed, so this tour of ${bold("Torpor")} runs a small bundled agent.`,
  )

  if (claude && Pty.whyUnavailable() === undefined) {
    const TabTour = yield* Effect.promise(() => import("./TabTour.ts"))
    yield* TabTour.run({ claude: claude.path, sandbox, model })
  }

  const home = Home.make(join(sandbox.home, "torpor"))
  const config = {
    agents: { [agent]: settings },
    executionConnections: { idleUnload: { idleTimeoutMs: Tour.IDLE_MS } },
  }
  const build = claude && isWindows ? 'mcp: parent start {"until":"built"}' : "background: sleep 120"
  yield* Tour.run({ agent, cwd: sandbox.cwd, configFile: home.configFile, model, build }).pipe(
    Effect.scoped,
    Effect.provide(Torpor.layer({ home, config, env: sandbox.env })),
    Effect.provideService(References.MinimumLogLevel, "Warn"),
  )
}, Effect.provide(NodeFileSystem.layer))
