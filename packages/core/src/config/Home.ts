import { lstatSync } from "node:fs"
import { homedir } from "node:os"
import { isAbsolute, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { type Attempt, invalid } from "../model/TorporError.ts"

/** Where one user's Torpor keeps things. Every path is absolute, and none need exist yet. */
export interface Home {
  readonly configFile: string
  readonly storeFile: string
  readonly logFile: string
  readonly selfTestFile: string
  readonly socketFolder: string
  /** The variables with which another process, in any folder, finds this same home. */
  readonly env: Readonly<Record<string, string>>
}

/** A socket's path may have 103 bytes on every Unix. This leaves room for its name. */
const MAX_SOCKET_FOLDER = 70

const socketFolder = (state: string): string => {
  const digest = () => process.getBuiltinModule("node:crypto").hash("sha256", state).slice(0, 16)
  const folder = join(state, "run")
  // There, a socket is a file that names a pipe.
  if (process.platform === "win32") return folder
  // Not $TMPDIR, which differs between the processes that must meet here.
  return Buffer.byteLength(folder) <= MAX_SOCKET_FOLDER ? folder : `/tmp/torpor-${process.getuid?.()}-${digest()}`
}

const layout = (config: string, state: string, env: Home["env"]): Home => ({
  configFile: join(config, "config.json"),
  storeFile: join(state, "torpor.db"),
  logFile: join(state, "host.log"),
  selfTestFile: join(state, "self-test"),
  socketFolder: socketFolder(state),
  env,
})

/** Everything in one folder. State has a subfolder, so that a commit does not wake those who watch the config. */
export const make = (folder: string): Home => {
  const root = resolve(folder)
  return layout(root, join(root, "state"), { TORPOR_HOME: root })
}

/** `TORPOR_HOME`, or else the platform's usual config and state folders. */
export const fromEnv = (env: NodeJS.ProcessEnv = process.env): Home => {
  if (env.TORPOR_HOME) return make(env.TORPOR_HOME)
  if (process.platform === "win32" && env.LOCALAPPDATA) return make(join(env.LOCALAPPDATA, "torpor"))
  const xdg = (folder: string | undefined, usual: string) =>
    join(folder !== undefined && isAbsolute(folder) ? folder : resolve(env.HOME || homedir(), usual), "torpor")
  return layout(xdg(env.XDG_CONFIG_HOME, ".config"), xdg(env.XDG_STATE_HOME, ".local/state"), {})
}

export const from = (home: Home | string = fromEnv()): Home => (typeof home === "string" ? make(home) : home)

export const socket = (home: Home, name: string): string => join(home.socketFolder, `${name}.sock`)

export const daemonSocket = (home: Home): string => socket(home, "daemon")

/** Messages carry the sender's credentials, so a socket folder that another user made in /tmp is never used. */
export const checkSocketFolder = ({ socketFolder }: Home): Attempt<void> =>
  Effect.try(() => lstatSync(socketFolder)).pipe(
    Effect.matchEffect({
      onFailure: () => Effect.void,
      onSuccess: (stats) =>
        process.getuid === undefined || (stats.isDirectory() && stats.uid === process.getuid())
          ? Effect.void
          : invalid(`${socketFolder} is not a folder of yours, so Torpor's sockets cannot go there.`),
    }),
  )
