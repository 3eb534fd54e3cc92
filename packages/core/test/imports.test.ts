/** Imports go one way between the folders of each package. Imports of types count too. */
import { readdirSync, readFileSync } from "node:fs"
import { dirname, join, relative, sep } from "node:path"
import { expect, it } from "@effect/vitest"

const PACKAGES = join(import.meta.dirname, "../..")
const TOP_LEVEL = "*.ts"

/** The lowest layer comes first. A folder imports only from layers before its own, so no dialect imports another. */
const layers = {
  core: [
    ...["wire", "model", "config", "process", "adapter", "store", "thread", "idle", "protocol", "host"].map((_) => [_]),
    ["relay", "client"],
    [TOP_LEVEL],
  ],
  adapters: [["wire", "files"], ["agents"], ["dialects"], [TOP_LEVEL], ["testing"]],
}

/** The part of a package that a file belongs to: its first folder, its dialect, or at the top level the file itself. */
const partOf = (file: string) => {
  const [first, second] = file.split(sep)
  return first === "dialects" ? `${first}/${second}` : first
}

/** Every import from one part of a package into another. */
const importsOf = (name: string) => {
  const source = join(PACKAGES, name, "src")
  const files = readdirSync(source, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"))
  return files.flatMap((file) =>
    [...readFileSync(join(source, file), "utf8").matchAll(/\b(?:from |import |import\()"(\.[^"]*\.ts)"/g)]
      .map(([, path]) => relative(source, join(source, dirname(file), path)))
      .map((target) => ({ from: partOf(file), to: partOf(target), text: `${file} imports ${target}` }))
      .filter(({ from, to }) => from !== to),
  )
}

it.each(Object.entries(layers))("each folder of %s imports only from the layers below it", (name, order) => {
  const layerOf = (part: string) => {
    const index = order.findIndex((layer) => layer.includes(part.endsWith(".ts") ? TOP_LEVEL : part.split("/")[0]))
    expect(index, `${part} has no layer`).not.toBe(-1)
    return index
  }
  const upward = importsOf(name)
    .filter(({ from, to }) => !(from.endsWith(".ts") && to.endsWith(".ts")))
    .filter(({ from, to }) => layerOf(to) >= layerOf(from))
  expect(upward.map(({ text }) => text)).toEqual([])
})

it.each(readdirSync(PACKAGES))("the folders and top-level files of %s import each other in no cycle", (name) => {
  const imports = importsOf(name)
  const reachableFrom = (start: string) => {
    const reached = new Set([start])
    for (const part of reached) for (const { from, to } of imports) if (from === part) reached.add(to)
    return reached
  }
  expect(imports.length).toBeGreaterThan(0)
  expect(imports.filter(({ from, to }) => reachableFrom(to).has(from)).map(({ text }) => text)).toEqual([])
})
