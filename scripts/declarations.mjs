// Writes dist/types. The workspaces are private, so their names become relative paths.
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join, relative, sep } from "node:path"

const root = join(import.meta.dirname, "..")
const out = join(root, "dist/types")
const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc")

rmSync(out, { recursive: true, force: true })
execFileSync(process.execPath, [tsc, "-p", join(root, "tsconfig.types.json")], { stdio: "inherit" })

for (const name of readdirSync(out, { recursive: true }).filter((name) => name.endsWith(".d.ts"))) {
  const file = join(out, name)
  const toPath = (_, workspace, module = "index") =>
    `"./${relative(dirname(file), join(out, workspace, "src", module)).replaceAll(sep, "/")}.js"`
  const text = readFileSync(file, "utf8")
    .replace(/"@torpor\/(\w+)(?:\/([\w/-]+))?"/g, toPath)
    .replace(/"(\.{1,2}\/[\w./-]+)\.ts"/g, '"$1.js"')
  writeFileSync(file, text)
}
