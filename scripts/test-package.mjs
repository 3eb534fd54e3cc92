// Installs the committed project as users do, outside the checkout, and uses what was installed.
import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { pathToFileURL } from "node:url"

const root = join(import.meta.dirname, "..")
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const scratch = mkdtempSync(join(tmpdir(), "torpor-package-"))
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }))

const run = (cwd, [file, ...args], env) =>
  execFileSync(file, args, { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", 2] })
const npm = (cwd, ...args) => run(cwd, ["npm", ...args, "--loglevel=error", "--no-audit", "--no-fund"])
const folder = (name) => (mkdirSync(join(scratch, name)), join(scratch, name))

// The product runs on nothing of this machine's: a Node by itself on PATH, and an empty home.
const bin = folder("bin")
writeFileSync(join(bin, "node"), `#!/bin/sh\nexec '${process.execPath}' "$@"\n`, { mode: 0o755 })
const bare = (...more) => ({ HOME: scratch, PATH: [...more, bin].join(delimiter) })
const claude = folder("claude")
writeFileSync(join(claude, "claude"), `#!/bin/sh\nexec '${join(root, "node_modules/.bin/claude")}' "$@"\n`, {
  mode: 0o755,
})

const tours = (torpor) => {
  assert.match(run(scratch, [torpor, "demo"], bare()), /Claude Code is not installed/)
  assert.match(run(scratch, [torpor, "demo"], bare(claude)), /on the real Claude Code/)
}

const consumes = (source) => {
  const app = folder(`app-${source.startsWith("git") ? "git" : "tarball"}`)
  writeFileSync(join(app, "package.json"), '{ "type": "module" }')
  npm(app, "install", source, `@types/node@${manifest.devDependencies["@types/node"]}`)
  tours(join(app, "node_modules/.bin/torpor"))

  const subpaths = Object.keys(manifest.exports).filter((path) => !path.endsWith(".json"))
  const imports = subpaths.map((path, i) => `export * as m${i} from "${manifest.name}${path.slice(1)}"`).join("\n")
  writeFileSync(join(app, "all.js"), imports)
  run(app, [process.execPath, "all.js"], bare())

  // The examples use each export's types in earnest, and compile to programs that run on the installed package.
  writeFileSync(join(app, "every.ts"), imports)
  const examples = ["embed-layers.ts", "embed-promises.ts", "custom-adapter.ts", "custom-adapter.spec.ts"]
  for (const name of examples) cpSync(join(root, "examples", name), join(app, name))
  // The programs in the docs are only compiled, and some of them name this package too.
  npm(app, "install", `@effect/platform-node@${manifest.devDependencies["@effect/platform-node"]}`)
  const snippets = ["README.md", "docs/library.md", "docs/memory.md"]
    .flatMap((page) => readFileSync(join(root, page), "utf8").match(/(?<=```ts\n)import [^]+?(?=```)/g))
    .map((code, i) => (writeFileSync(join(app, `snippet-${i}.ts`), code), `snippet-${i}.ts`))
  const compilerOptions = { strict: true, module: "nodenext", types: ["node"], rewriteRelativeImportExtensions: true }
  writeFileSync(
    join(app, "tsconfig.json"),
    JSON.stringify({ compilerOptions, files: ["every.ts", ...examples, ...snippets] }),
  )
  execFileSync(join(root, "node_modules/.bin/tsc"), { cwd: app, stdio: "inherit" })
  assert.match(run(app, [process.execPath, "custom-adapter.spec.js"], bare()), /pass 1\n.*fail 0/)
}

const step = (name, check) => {
  check()
  console.log(`ok on Node ${process.versions.node}: ${name}`)
}

const gitUrl = `git+${pathToFileURL(root).href}`
const tarball = join(scratch, npm(root, "pack", "--pack-destination", scratch).trim().split("\n").at(-1))
step("publint", () => run(root, [join(root, "node_modules/.bin/publint"), "run", "--strict", tarball]))
step("the tarball, in a project", () => consumes(tarball))
step("the git URL, in a project", () => consumes(gitUrl))
step("the tarball, globally, with install scripts off", () => {
  const prefix = folder("global")
  npm(scratch, "install", "--global", "--ignore-scripts", "--prefix", prefix, tarball)
  tours(join(prefix, "bin/torpor"))
})
