/**
 * Loads the command's bundle with the bytecode of earlier runs, which takes a third off a command's time. Node's own
 * compile cache is missing in Node 20, and is taken before a file runs, so it lacks every function that compiles lazily.
 */
import { lstatSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { basename, dirname, join } from "node:path"
import { Script } from "node:vm"
import { crc32 } from "node:zlib"

/** The cache is only ever a help: whatever fails, the source is compiled. */
const attempt = <A>(run: () => A): A | undefined => {
  try {
    return run()
  } catch {
    return undefined
  }
}

/** V8 does not check bytecode for damage, and crashes on it. So each file ends in a checksum. */
const checksum = (data: Buffer): Buffer => Buffer.from(Uint32Array.of(crc32(data)).buffer)
const sealed = (data: Buffer): Buffer => Buffer.concat([data, checksum(data)])
const unsealed = (file: Buffer): Buffer | undefined =>
  checksum(file.subarray(0, -4)).equals(file.subarray(-4)) ? file.subarray(0, -4) : undefined

/** Bytecode is run, so it is never read from a folder that another user made or may write to. */
const ownFolder = (): string | undefined => {
  const uid = process.getuid?.()
  const folder = join(tmpdir(), `torpor-code-${uid ?? "cache"}`)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const stats = lstatSync(folder)
  return uid === undefined || (stats.isDirectory() && stats.uid === uid && (stats.mode & 0o077) === 0)
    ? folder
    : undefined
}

const KEPT_MS = 30 * 24 * 3600 * 1000

/** Each upgrade of Torpor or of Node leaves files that nothing reads. One that is still in use is only made again. */
const prune = (folder: string): void => {
  for (const file of readdirSync(folder).map((name) => join(folder, name))) {
    if (lstatSync(file).mtimeMs < Date.now() - KEPT_MS) rmSync(file)
  }
}

/**
 * Runs a chunk of the bundle, and gives its exports. V8 compares only the length of a source with its cache, so each
 * chunk's name must hold a hash. `flags` names V8's settings, since bytecode fits only those under which it was made.
 */
export const load = (entry: string, flags: string): ReturnType<NodeJS.Require> => {
  const folder = attempt(ownFolder)
  const outside = createRequire(entry)
  const chunks = new Map<string, { readonly script: Script; readonly module: { exports: unknown } }>()
  const cacheOf = (name: string) => join(folder ?? "", `${process.version}-${process.arch}-${flags}-${basename(name)}c`)
  let isStale = false

  const require = (name: string): unknown => {
    if (!name.startsWith("./")) return outside(name)
    const known = chunks.get(name)
    if (known !== undefined) return known.module.exports

    const filename = join(dirname(entry), name)
    const cachedData = folder === undefined ? undefined : attempt(() => unsealed(readFileSync(cacheOf(name))))
    const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`
    const script = new Script(source, { filename, cachedData })
    const module = { exports: {} }
    isStale ||= script.cachedDataRejected !== false
    chunks.set(name, { script, module })
    script.runInThisContext()(module.exports, require, module, filename, dirname(entry))
    return module.exports
  }

  // A command that is new to the cache also adds the functions that it ran in the chunks that all commands share.
  const save = (folder: string) => {
    for (const [name, { script }] of chunks) {
      const draft = `${cacheOf(name)}.${process.pid}`
      writeFileSync(draft, sealed(script.createCachedData()), { mode: 0o600 })
      renameSync(draft, cacheOf(name))
    }
    prune(folder)
  }
  process.on("exit", () => isStale && folder !== undefined && attempt(() => save(folder)))
  return require(`./${basename(entry)}`)
}
