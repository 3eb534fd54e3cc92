// Bundles a program of stress/ and runs it, since Node 20 runs no TypeScript.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { build } from "rolldown"

export const run = async (name, ...companions) => {
  process.chdir(join(import.meta.dirname, ".."))
  // Inside node_modules, so that the bundle finds its SQLite driver.
  mkdirSync("node_modules/.cache", { recursive: true })
  const dir = mkdtempSync(join(process.cwd(), "node_modules/.cache/stress-"))
  process.on("exit", () => rmSync(dir, { recursive: true }))
  await build({
    input: [name, ...companions].map((_) => `stress/${_}.ts`),
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    external: ["rolldown"],
    output: { dir, entryFileNames: "[name].mjs", chunkFileNames: "[name]-[hash].mjs" },
  })
  await import(pathToFileURL(join(dir, `${name}.mjs`)).href)
}
