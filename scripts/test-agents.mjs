// Installs the real agents at their pinned versions, and runs the tests that need them. Arguments go to vitest.
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"

const root = join(import.meta.dirname, "..")
const agents = join(root, "agents")

const manifest = (folder) => {
  const file = join(folder, "package.json")
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {}
}

const run = (cwd, command, ...args) => {
  const { status, error } = spawnSync(command, args, { cwd, stdio: "inherit" })
  if (error) throw error
  if (status !== 0) process.exit(status ?? 1)
}

if (parseInt(process.versions.node) < 22) {
  console.error(`Some of the real agents need Node 22 or later, and this is Node ${process.versions.node}.`)
  process.exit(2)
}

const isInstalled = ([name, version]) => manifest(join(agents, "node_modules", name)).version === version
if (!Object.entries(manifest(agents).dependencies).every(isInstalled)) run(agents, "npm", "ci")

const vitest = join(root, "node_modules/vitest/vitest.mjs")
run(root, process.execPath, vitest, "run", "--config", "vitest.agents.config.ts", ...process.argv.slice(2))
