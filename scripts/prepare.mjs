// Builds on `npm ci`, `npm pack` and an install from git. A global install from git comes with no dev dependencies.
import { execSync } from "node:child_process"
import { existsSync } from "node:fs"

const run = (command) => execSync(command, { stdio: ["ignore", 2, 2] })

if (!existsSync("node_modules/rolldown")) run("npm ci --global=false --include=dev --ignore-scripts")
run("npm run --silent build")
