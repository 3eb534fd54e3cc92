// Installs Zed and the real agents, and drives Zed on a virtual screen. Linux only. Arguments go to vitest.
import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { installAgents, refuse, root, run, vitest } from "./agents.mjs"

const ZED = "0.226.4"
const DEBIAN = ["xvfb", "xdotool", "openbox", "xkb-data", "fonts-dejavu-core", "iproute2"]

const has = (program) => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0

if (process.platform !== "linux") refuse("The editors are tested on Linux only.")
const isRoot = process.getuid() === 0
installAgents()

if (!["Xvfb", "xdotool", "openbox", "ip"].every(has)) {
  if (!isRoot || !has("apt-get")) refuse(`Install these, as Debian names them: ${DEBIAN.join(" ")}`)
  run(root, "apt-get", "update")
  run(root, "apt-get", "install", "--yes", "--no-install-recommends", ...DEBIAN)
}

// lavapipe draws with no GPU. Debian 12's own build of it leaves the window black.
const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "torpor-editors", `zed-${ZED}`)
if (!existsSync(join(prefix, "lib/zed/zed-editor"))) {
  if (!has("micromamba")) refuse("Zed comes from conda-forge. Install micromamba first.")
  const source = ["--override-channels", "--channel", "conda-forge"]
  run(root, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, ...source, `zed=${ZED}`, "mesa-lavapipe")
}
process.env.TORPOR_TEST_ZED = prefix

// Zed calls its makers' servers whatever its settings say, so the tests get a network with nothing but loopback.
const unshare = ["unshare", "--net", ...(isRoot ? [] : ["--map-root-user"])]
run(root, ...unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...vitest("vitest.editors.config.ts"))
