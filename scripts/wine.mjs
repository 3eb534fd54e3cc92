// Wine 10 in a Debian 13 of its own, in the cache folder. Older ones cannot run Node 24 or Claude Code.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"

const system = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "torpor-wine", "trixie")
const installed = join(system, "installed")

/** Runs a command, and shows what it printed only if it fails. */
export const quietly = async (cwd, command, ...args) => {
  const child = spawn(command, args, { cwd, stdio: ["ignore", "pipe", "pipe"] })
  let said = ""
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (said += text))
  const [code] = await once(child, "close")
  if (code !== 0) throw new Error(`${[command, ...args].join(" ")} failed:\n${said.slice(-4000)}`)
}

/** No mount and no process outlives a command that runs behind this. */
const apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]

/** The mirror that this machine's apt uses for Debian. Without one, debootstrap has its default. */
const mirror = () => {
  const targets = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
  return execFileSync("apt-get", targets, { encoding: "utf8" }).split("\n", 1).filter(Boolean)
}

export const install = async () => {
  if (existsSync(installed)) return
  const aptInstall = [
    "apt-get",
    "install",
    "--yes",
    "--no-install-recommends",
    "-o",
    "Dpkg::Options::=--force-unsafe-io",
  ]
  await quietly("/", "apt-get", "update")
  if (!existsSync("/usr/sbin/debootstrap")) await quietly("/", ...aptInstall, "debootstrap")
  rmSync(system, { recursive: true, force: true })
  mkdirSync(join(system, "work"), { recursive: true })
  await quietly("/", ...apart, "/usr/sbin/debootstrap", "--variant=minbase", "trixie", system, ...mirror())
  await quietly("/", ...apart, "chroot", system, ...aptInstall, "wine", "wine64")
  writeFileSync(installed, "")
}

/** Node under Wine cannot write to a Unix pipe, so all output goes through a file. Its server reports a crash only if it may not dump core. */
const ENTER = `
  ulimit -c 0
  mount -t proc proc "$0/proc"
  mount --rbind /dev "$0/dev"
  mount --bind "$1" "$0/work"
  : > "$1/log"
  chroot "$0" env -i -C /work HOME=/work/home XDG_RUNTIME_DIR=/work/home PATH=/usr/bin LANG=C.UTF-8 \
    WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= sh -ec "$2" >> "$1/log" 2>&1 &
  tail --lines=+1 --follow --pid=$! "$1/log"
  wait $!`

const LIMIT_MS = 15 * 60_000

/**
 * Runs a shell script in that Debian, with no variable of this machine's. `folder` is `Z:\work` to Wine. Gives "passed",
 * "failed", or "crashed" if Wine's server did. Its programs would then hang.
 */
export const run = async (folder, script) => {
  mkdirSync(join(folder, "home"), { recursive: true })
  const [command, ...args] = [...apart, "sh", "-ec", ENTER, system, folder, script]
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "inherit"], timeout: LIMIT_MS, killSignal: "SIGKILL" })
  const stop = () => child.kill("SIGKILL")
  let hasCrashed = false
  process.prependListener("exit", stop)
  createInterface({ input: child.stdout }).on("line", (line) => {
    console.log(line)
    hasCrashed ||= line.includes("wineserver crashed")
    if (hasCrashed) stop()
  })
  const [code] = await once(child, "close")
  return hasCrashed ? "crashed" : code === 0 ? "passed" : "failed"
}
