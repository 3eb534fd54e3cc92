/** A command and its environment, in the forms that `CreateProcess` takes. */
import crossSpawn from "cross-spawn"
import type { Env } from "../../model/Thread.ts"
import * as Executable from "../Executable.ts"

interface Parsed {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly options: { readonly windowsVerbatimArguments?: boolean }
}

/** cross-spawn reads a script's `#!` line, and knows how to quote for `cmd.exe`. Its types leave this step out. */
const { _parse: parse } = crossSpawn as unknown as {
  readonly _parse: (file: string, args: ReadonlyArray<string>, options: object) => Parsed
}

/** As the C runtime reads it: backslashes are special only before a quote. */
const quote = (word: string): string =>
  /^[^\s"]+$/.test(word)
    ? word
    : `"${word.replace(/(\\*)("|$)/g, (_, slashes, end) => slashes + slashes + (end && '\\"'))}"`

const locate = (name: string, env: Env, cwd: string): string => {
  const [found] = Executable.candidates(name, env, cwd)
  if (found === undefined) throw Object.assign(new Error(`${name} was not found`), { code: "ENOENT" })
  // Where npm's launcher only starts a program, leaving it out saves a `cmd.exe`, and its limits on arguments.
  return /\.exe$/i.test(found.real) && !/\.exe$/i.test(found.path) ? found.real : found.path
}

const encode = (text: string): Buffer => Buffer.from(`${text}\0`, "utf16le")

export const line = (name: string, args: ReadonlyArray<string>, env: Env, cwd: string): Buffer => {
  if ([name, ...args].some((word) => word.includes("\0"))) throw new Error("an argument holds a null character")
  const parsed = parse(locate(name, env, cwd), args, { env, cwd })
  const words = parsed.options.windowsVerbatimArguments
    ? [quote(parsed.command), ...parsed.args]
    : [locate(parsed.command, env, cwd), ...parsed.args].map(quote)
  return encode(words.join(" "))
}

/** Sorted, and with each name once whatever its case. No socket opens without `SystemRoot`, and Node 20 starts nothing without `Path`. */
export const environment = (env: Env): Buffer => {
  const SystemRoot = process.env.SystemRoot ?? "C:\\Windows"
  const entries = Object.entries({ SystemRoot, Path: `${SystemRoot}\\System32`, ...env })
  if (entries.flat().some((text) => text.includes("\0"))) throw new Error("a variable holds a null character")
  const byName = new Map(entries.map(([name, value]) => [name.toUpperCase(), `${name}=${value}\0`]))
  const sorted = [...byName.keys()].toSorted().map((name) => byName.get(name))
  return encode(sorted.join(""))
}
