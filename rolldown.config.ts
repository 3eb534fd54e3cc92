import { chmodSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import type { BuildOptions, Plugin } from "rolldown"

/** Writes the licence of every package that went into the bundle beside it. */
const licences: Plugin = {
  name: "licences",
  generateBundle(_, bundle) {
    const ids = Object.values(bundle).flatMap((file) => (file.type === "chunk" ? file.moduleIds : []))
    const folders = new Set(ids.flatMap((id) => /^.*node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/.exec(id) ?? []))
    const notices = [...folders].toSorted().map((folder) => {
      const { name, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"))
      const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name)) ?? this.error(`${name} has no licence`)
      return `${name} ${version}\n\n${readFileSync(join(folder, file), "utf8").trim()}\n`
    })
    this.emitFile({ type: "asset", fileName: "LICENSES.txt", source: notices.join("\n---\n\n") })
  },
}

const dropInBins = ["torpor-claude.js", "torpor-codex.js"]

const commonJsFolder: Plugin = {
  name: "commonjs-folder",
  generateBundle() {
    this.emitFile({ type: "asset", fileName: "package.json", source: `{ "type": "commonjs" }\n` })
  },
}

/** Tells the command's entry file which chunk to load, and copies it for each drop-in's own command. */
const mainChunk: Plugin = {
  name: "main-chunk",
  generateBundle(_, bundle) {
    const entry = bundle["torpor.js"]
    const main = Object.values(bundle).find(({ name }) => name === "Main")
    if (entry?.type !== "chunk") return
    entry.code = entry.code.replace("MAIN_CHUNK", JSON.stringify(main?.fileName))
    for (const fileName of dropInBins) this.emitFile({ type: "asset", fileName, source: entry.code })
  },
  writeBundle({ dir = "" }) {
    for (const fileName of ["torpor.js", ...dropInBins]) chmodSync(join(dir, fileName), 0o755)
  },
}

const shared: BuildOptions = {
  platform: "node",
  // jsonc-parser's `main` is a UMD file, whose own imports no bundler can follow.
  resolve: { mainFields: ["module", "main"] },
}

/** The command, with Effect inside. */
export const cli: BuildOptions = {
  ...shared,
  input: {
    torpor: "packages/cli/src/bin.ts",
    Main: "packages/cli/src/Main.ts",
    "demo-agent": "packages/cli/src/demo/TinyAgent.ts",
  },
  // Effect reads `import.meta.env`, which only bundlers for browsers define.
  transform: { define: { "import.meta.env": "undefined" } },
  output: {
    dir: "dist/cli",
    entryFileNames: ({ name }) => (name === "Main" ? "[name]-[hash].js" : "[name].js"),
    cleanDir: true,
    // Node starts CommonJS sooner and in less memory: its ES loader also evaluates every lazy export of a built-in.
    format: "cjs",
    // V8 keeps a script's source, and one character beyond Latin-1 doubles its size.
    minify: { compress: true, mangle: true, codegen: { asciiOnly: true } },
  },
  plugins: [mainChunk, commonJsFolder, licences],
}

/** The library, on the user's own Effect. The little that it needs of platform-node is inside. */
const library: BuildOptions = {
  ...shared,
  input: {
    index: "packages/adapters/src/index.ts",
    promises: "packages/adapters/src/Promises.ts",
    testing: "packages/adapters/src/testing/index.ts",
    memory: "packages/memory/src/index.ts",
  },
  external: [/^effect(\/|$)/],
  output: { dir: "dist/lib", cleanDir: true },
  plugins: [licences],
}

export default [cli, library]
