/** How Qwen Code is started, and what it reads then. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Files from "../../files/Files.ts"
import { upwards } from "../../files/Stamp.ts"
import * as DirectLaunch from "../DirectLaunch.ts"
import type { Startup } from "../Startup.ts"
import * as Chats from "./Chats.ts"

const PACKAGE = "@qwen-code/qwen-code"

const systemFolders: Partial<Record<NodeJS.Platform, string>> = {
  darwin: "/Library/Application Support/QwenCode",
  win32: "C:\\ProgramData\\qwen-code",
}
const systemSettings = join(systemFolders[process.platform] ?? "/etc/qwen-code", "settings.json")

const startupFiles: Startup["files"] = ({ env, cwd }) => {
  const own = ["settings.json", ".env", "oauth_creds.json", "trustedFolders.json", "extensions", "updates/npm"]
  const user = Chats.userFolder(env, cwd)
  const { QWEN_CODE_SYSTEM_SETTINGS_PATH: system = systemSettings } = env
  return [
    ...[...own, "../.env"].map((name) => join(user, name)),
    ...upwards(cwd).flatMap((folder) =>
      [".env", ".qwen/.env", ".qwen/settings.json"].map((name) => join(folder, name)),
    ),
    system,
    env.QWEN_CODE_SYSTEM_DEFAULTS_PATH ?? join(system, "../system-defaults.json"),
  ]
}

export const startup: Startup = { package: PACKAGE, files: startupFiles }

/**
 * With this, a session opens once its MCP servers have, and their tools are in its opening context. Otherwise they are
 * announced in a message that is not saved, so a resume would change the conversation that the provider has cached.
 */
const WAIT_FOR_SERVERS = { QWEN_CODE_LEGACY_MCP_BLOCKING: "1" }

/** Optimising the WebAssembly of its shell parser takes Node 24 up to 800 MB and seconds, which an exit waits for. */
const NODE_FLAGS = ["--expose-gc", "--liftoff-only"]

export const direct = (given: DirectLaunch.Start): DirectLaunch.Start => {
  const start = { ...given, env: { ...WAIT_FOR_SERVERS, ...given.env } }
  const root = DirectLaunch.launcherOf(start, PACKAGE)?.root
  const folder = Chats.userFolder(start.env, start.cwd)
  // The launcher picks a version that Qwen Code has installed for itself, and applies variables that Node reads at its start.
  const files = [join(folder, ".env"), join(folder, "..", ".env"), join(folder, "settings.json")]
  const setsNode = files.some((file) => /\bNODE_[A-Z]|QWEN_HOME/.test(Files.textOf(file)))
  if (root === undefined || setsNode || existsSync(join(folder, "updates", "npm"))) return start
  const env = { QWEN_CODE_NO_RELAUNCH: "true", QWEN_CODE_CLI: join(root, "cli-entry.js") }
  return existsSync(join(root, "cli.js")) ? DirectLaunch.node(start, NODE_FLAGS, join(root, "cli.js"), env) : start
}
