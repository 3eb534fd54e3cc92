// Builds on `npm ci`, `npm pack` and an install from git. `npm pack` prints the tarball's name, so stdout stays clean.
import { spawnSync } from "node:child_process"

const { status, stdout } = spawnSync("npm run --silent build", { shell: true, stdio: ["ignore", "pipe", "inherit"] })
if (status !== 0) process.stderr.write(stdout)
process.exit(status ?? 1)
