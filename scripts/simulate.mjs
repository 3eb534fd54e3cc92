// npm run simulate -- [schedules] [seed]   runs that many seeded schedules, by default 100,000, split among the simulations
// npm run simulate -- --mutants [filter]   removes one safeguard at a time, and expects the simulation to notice
import { spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"

const root = join(import.meta.dirname, "..")
const BATCH = 2000
const NO_SHRINKS = 0

/** For each simulation, the safeguards whose loss it must notice: the file in core, its text, and what replaces that. */
const mutants = {
  own: {
    "the generation check": ["thread/internal/Self.ts", "Ref.getUnsafe(self.generation) === generation", "true"],
    "the probe": ["thread/Verdict.ts", "askAgent(link), ", ""],
    "the receipt's persistence": ["thread/Closing.ts", "parts.every(", "parts.slice(0, 3).every("],
    "the receipt's processes": ["thread/Closing.ts", "staysForOthers = () => false", "staysForOthers = () => true"],
    "the message ledger": ["thread/internal/Commands.ts", "if (turn === undefined) return", "return"],
    "the resume check": ["thread/Verify.ts", "if (changed.length > 0)", "if (false)"],
    "the owner check": ["host/Registry.ts", "other !== undefined &&", "false &&"],
  },
  shared: {
    "the probe of every member": ["thread/UnloadAttempt.ts", "(group, Verdict.inspect,", "([actor], Verdict.inspect,"],
    "the consent of every member": ["process/Machine.ts", "undecided.length > 0", "false"],
    "the message that calls a drain off": ["thread/Machine.ts", "phase.preparing === undefined", "false"],
    "the wait for a stopped process": ["thread/Link.ts", 'reason === "refused" &&', "true ||"],
  },
  relay: {
    "the repeated handshake": ["relay/Handshake.ts", "of [...told]", "of [...told].slice(0, 1)"],
    "the wait for the handshake": ["relay/Relay.ts", "Effect.as(run.greeted, run)", "Effect.succeed(run)"],
    "the order within a session": ["relay/SessionQueue.ts", ", lastOf.get(session)]", "]"],
    "the request that keeps its process": ["relay/Upstream.ts", "forwarding.isTurn ?", "true ?"],
    "the answer for an agent that has died": ["relay/Upstream.ts", "abandon(entry.request, entry, detail)", ""],
    "the new id for an agent's request": ["relay/AgentRequests.ts", "waiting.has(request.id)", "false"],
    "the notice that the client has gone": ["relay/Relay.ts", "}, handlers.onLeave)", "}, () => {})"],
  },
}

const mutate = ([file, from, to]) => ({
  name: "mutate",
  transform: (code, id) => {
    if (!id.endsWith(`core/src/${file}`)) return null
    const mutated = code.replace(from, to)
    if (mutated === code) throw new Error(`${file} no longer has ${from}`)
    return mutated
  },
})

// Inside node_modules, so that the bundle finds its SQLite driver.
mkdirSync(join(root, "node_modules/.cache"), { recursive: true })
const folder = mkdtempSync(join(root, "node_modules/.cache/simulation-"))
process.on("exit", () => rmSync(folder, { recursive: true }))

const bundle = async (mutant) => {
  const file = join(folder, "simulation.mjs")
  const input = join(root, "packages/core/test/simulation/main.ts")
  await build({
    input,
    platform: "node",
    plugins: mutant ? [mutate(mutant)] : [],
    output: { file, codeSplitting: false },
  })
  return (...args) => spawnSync(process.execPath, ["--no-warnings", file, ...args], { encoding: "utf8", env: {} })
}

if (process.argv[2] === "--mutants") {
  for (const [simulation, safeguards] of Object.entries(mutants)) {
    for (const [name, mutant] of Object.entries(safeguards)) {
      if (!`${simulation} ${name}`.includes(process.argv[3] ?? "")) continue
      const { status, stdout } = (await bundle(mutant))(simulation, BATCH, 1, NO_SHRINKS)
      const caught = status === 1 && stdout.includes(", schedule ")
      console.log(`without ${name}: ${caught ? stdout.split("\n")[0] : "NOT CAUGHT"}`)
      if (!caught) process.exitCode = 1
    }
  }
} else {
  const [total = 100_000, first = 1] = process.argv.slice(2).map(Number)
  const simulations = Object.keys(mutants)
  const share = Math.ceil(total / simulations.length)
  const run = await bundle()
  for (let done = 0, seed = first; done < share && !process.exitCode; done += BATCH, seed++) {
    for (const simulation of simulations) {
      const { status, stdout, stderr } = run(simulation, Math.min(BATCH, share - done), seed)
      process.stdout.write(stdout + stderr)
      if (status !== 0) process.exitCode = 1
    }
  }
}
