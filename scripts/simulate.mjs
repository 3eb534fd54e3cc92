// npm run simulate -- [schedules] [seed]   runs that many seeded schedules, by default 100,000
// npm run simulate -- --mutants            removes one safeguard at a time, and expects the simulation to notice
import { spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"

const root = join(import.meta.dirname, "..")
const BATCH = 2000

const mutants = {
  "the generation check": ["thread/Actor.ts", /Ref\.getUnsafe\(this\.generation\)/g, "generation"],
  "the probe": ["idle/Verdict.ts", "askAgent(link), ", ""],
  "the receipt's persistence": ["thread/Closing.ts", "parts.every(", "parts.slice(0, 3).every("],
  "the receipt's processes": ["thread/Closing.ts", /const leaves = .*/, "const leaves = () => true"],
  "the message ledger": ["host/Turns.ts", "if (turn === undefined) return undefined", "return undefined"],
  "the resume check": ["thread/Verify.ts", "if (changed.length > 0)", "if (false)"],
  "the owner check": ["host/Registry.ts", "owner !== undefined &&", "false &&"],
}

const mutate = ([file, from, to]) => ({
  name: "mutate",
  transform: (code, id) => {
    if (!id.endsWith(file)) return null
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
  return (runs, seed) => spawnSync(process.execPath, ["--no-warnings", file, runs, seed], { encoding: "utf8", env: {} })
}

if (process.argv[2] === "--mutants") {
  for (const [name, mutant] of Object.entries(mutants)) {
    const { status, stdout } = (await bundle(mutant))(BATCH, 1)
    const caught = status === 1 && stdout.includes("shrunk to")
    console.log(`without ${name}: ${caught ? stdout.split("\n")[0] : "NOT CAUGHT"}`)
    if (!caught) process.exitCode = 1
  }
} else {
  const [total = 100_000, first = 1] = process.argv.slice(2).map(Number)
  const run = await bundle()
  for (let done = 0, seed = first; done < total && !process.exitCode; done += BATCH, seed++) {
    const { status, stdout, stderr } = run(Math.min(BATCH, total - done), seed)
    process.stdout.write(stdout + stderr)
    if (status !== 0) process.exitCode = 1
  }
}
