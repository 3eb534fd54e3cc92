import type { BuildOptions } from "rolldown"

export const cli: BuildOptions = {
  input: { torpor: "packages/cli/src/bin.ts", "demo-agent": "packages/cli/src/demo/TinyAgent.ts" },
  platform: "node",
  // Effect reads `import.meta.env`, which only bundlers for browsers define.
  transform: { define: { "import.meta.env": "undefined" } },
  external: ["libsql"],
  // jsonc-parser's `main` is a UMD file, whose own imports no bundler can follow.
  resolve: { mainFields: ["module", "main"] },
  output: {
    dir: "dist/cli",
    cleanDir: true,
    // Node starts CommonJS sooner and in less memory: its ES loader also evaluates every lazy export of a built-in.
    format: "cjs",
    // V8 keeps a script's source, and one character beyond Latin-1 doubles its size.
    minify: { compress: true, mangle: true, codegen: { asciiOnly: true } },
  },
  plugins: [
    {
      name: "commonjs-folder",
      generateBundle() {
        this.emitFile({ type: "asset", fileName: "package.json", source: `{ "type": "commonjs" }\n` })
      },
    },
  ],
}

export default [cli]
