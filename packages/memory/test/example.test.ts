import { spawnSync } from "node:child_process"
import * as Fs from "node:fs"
import * as Os from "node:os"
import * as Path from "node:path"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { build } from "rolldown"

const folder = Fs.mkdtempSync(Path.join(Os.tmpdir(), "torpor-example-"))
const file = Path.join(folder, "example.mjs")

beforeAll(async () => {
  await build({
    input: Path.join(import.meta.dirname, "../../../examples/memory-pressure.ts"),
    platform: "node",
    resolve: { alias: { "torpor-runtime/memory": Path.join(import.meta.dirname, "../src/index.ts") } },
    output: { file },
  })
})

afterAll(() => Fs.rmSync(folder, { recursive: true }))

const run = (...args: Array<string>) =>
  spawnSync(process.execPath, ["--max-old-space-size=64", "--max-semi-space-size=1", "--expose-gc", file, ...args], {
    cwd: folder,
    env: { TMPDIR: folder },
    encoding: "utf8",
    timeout: 50_000,
  })

it("the example rises through the three tiers on a real heap, and finishes every edit", () => {
  const { status, stdout, stderr } = run()
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" })
  expect(stdout).toMatch(/completed: soft.*completed: hard.*completed: critical.*finished 72 of 72 edits/s)
  expect(stdout).toContain("edit refused: evicted")
})

it("the example runs out of memory without its clean-up steps", () => {
  const { status, stderr } = run("--no-cleanup")
  expect(status).not.toBe(0)
  expect(stderr).toContain("heap out of memory")
})
