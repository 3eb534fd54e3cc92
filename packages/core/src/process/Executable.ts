/** Finds the files that a command's name could run, by the rules of this system. */
import { accessSync, constants, readFileSync, realpathSync, statSync } from "node:fs"
import { delimiter, dirname, extname, resolve } from "node:path"
import * as Option from "effect/Option"
import type { Env } from "../model/Thread.ts"

export interface Executable {
  readonly path: string
  /** The file behind its links, or behind the `.cmd` launcher that npm makes on Windows in place of a link. */
  readonly real: string
}

const isWindows = process.platform === "win32"

/** Windows ignores the case of a name, but a copy of `process.env` does not: there, `PATH` is usually `Path`. */
const variable = (env: Env, name: string): string | undefined =>
  isWindows ? Object.entries(env).findLast(([key]) => key.toUpperCase() === name)?.[1] : env[name]

/** On Windows, a name is tried with each extension that marks a program, and as it is only if it has one. */
const spellings = (name: string, env: Env): ReadonlyArray<string> => {
  if (!isWindows) return [name]
  const extensions = (variable(env, "PATHEXT") ?? ".COM;.EXE;.BAT;.CMD").toLowerCase().split(";").filter(Boolean)
  return [...(extname(name) === "" ? [] : [name]), ...extensions.map((extension) => name + extension)]
}

const NPM_LAUNCHER = /^:find_dp0\b[^]*"%dp0%\\([^"]+)"\s+%\*\s*$/m

const behindLauncher = (file: string): string => {
  const target = isWindows && /\.cmd$/i.test(file) ? NPM_LAUNCHER.exec(readFileSync(file, "utf8"))?.[1] : undefined
  return target === undefined ? file : resolve(dirname(file), target)
}

const realFile = Option.liftThrowable((file: string) => {
  accessSync(file, constants.X_OK)
  const real = realpathSync.native(behindLauncher(file))
  return statSync(real).isFile() ? real : undefined
})

/** With that `PATH` and in that folder. The first is the one that runs. Unlike `cmd.exe`, it does not look in the folder unasked. */
export function* candidates(name: string, env: Env, cwd: string): Generator<Executable, void> {
  const isPath = name.includes("/") || (isWindows && name.includes("\\"))
  const listed = variable(env, "PATH")?.split(delimiter) ?? []
  const folders = isWindows ? listed.filter(Boolean).map((folder) => folder.replaceAll('"', "")) : listed
  for (const folder of isPath ? [""] : folders) {
    for (const path of spellings(name, env).map((file) => resolve(cwd, folder, file))) {
      const real = Option.getOrUndefined(realFile(path))
      if (real !== undefined) yield { path, real }
    }
  }
}
