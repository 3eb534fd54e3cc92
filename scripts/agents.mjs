// What the scripts that run real agents share.
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"

export const root = join(import.meta.dirname, "..")

export const refuse = (message) => {
  console.error(message)
  process.exit(2)
}

/** If the command fails, the script ends with its code. */
export const run = (cwd, command, ...args) => {
  const { status, error } = spawnSync(command, args, { cwd, stdio: "inherit" })
  if (error) throw error
  if (status !== 0) process.exit(status ?? 1)
}

/** The command that runs the tests of that config, with the script's own arguments. */
export const vitest = (config) => [
  process.execPath,
  join(root, "node_modules/vitest/vitest.mjs"),
  "run",
  "--config",
  config,
  ...process.argv.slice(2),
]

const manifest = (folder) => {
  const file = join(folder, "package.json")
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {}
}

/** Installs the real agents at their pinned versions. */
export const installAgents = () => {
  if (parseInt(process.versions.node) < 22) {
    refuse(`Some of the real agents need Node 22 or later, and this is Node ${process.versions.node}.`)
  }
  const agents = join(root, "agents")
  const isInstalled = ([name, version]) => manifest(join(agents, "node_modules", name)).version === version
  if (!Object.entries(manifest(agents).dependencies).every(isInstalled)) run(agents, "npm", "ci")
}
