/** `torpor claude` under a program that speaks stream-json, as the Agent SDK does, beside plain Claude Code. */
import { spawn } from "node:child_process"
import { writeFileSync } from "node:fs"
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Benchmark from "./Benchmark.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"

const SESSIONS = 10
const FLAGS = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
const FRAMES = [
  { type: "control_request", request_id: "1", request: { subtype: "initialize" } },
  { type: "user", message: { role: "user", content: "hello" } },
]

const converse = ({ sandbox: { cwd }, env }: Site.Site, [program = "", ...args]: Site.Command) =>
  Effect.callback<void>((resume) => {
    const child = spawn(program, [...args, ...FLAGS], { cwd, env })
    for (const frame of FRAMES) child.stdin.write(`${JSON.stringify(frame)}\n`)
    child.on("exit", (code) => resume(Effect.die(new Error(`${program} exited with ${code}`))))
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (JSON.parse(line).result === "You said: hello") resume(Effect.void)
    })
  })

const fill = (site: Site.Site, command: Site.Command) => {
  const idleUnload = { mode: "enforce", idleTimeoutMs: 2000 }
  writeFileSync(site.home.configFile, JSON.stringify({ executionConnections: { idleUnload } }))
  return Effect.replicateEffect(converse(site, command), SESSIONS)
}

const asleep = ({ sandbox }: Site.Site) =>
  eventually(
    Effect.zip(Witness.pids(sandbox), Witness.sleepers(sandbox)),
    ([all, sleepers]) => all.length === sleepers.length && sleepers.length >= SESSIONS,
  )

export const memory: Benchmark.Benchmark = Benchmark.memory(
  `${SESSIONS} idle stream-json sessions`,
  Row.atMost(5),
  { name: "claude", fill: (site) => fill(site, ["claude"]) },
  { name: "torpor claude", fill: (site) => Effect.andThen(fill(site, Site.torpor("claude")), asleep(site)) },
)
