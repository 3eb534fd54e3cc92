/** Builds the CLI once for all tests, beside `dist` and not in it, so that a test run disturbs no running Torpor. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join, resolve } from "node:path"
import { build } from "rolldown"
import type { TestProject } from "vitest/node"
import { cli } from "../../../rolldown.config.ts"

declare module "vitest" {
  interface ProvidedContext {
    /** The path of the built `torpor.js`. */
    torpor: string
  }
}

export default async (project: TestProject) => {
  const cache = resolve("node_modules/.cache")
  mkdirSync(cache, { recursive: true })
  const dir = mkdtempSync(join(cache, "torpor-"))
  await build({ ...cli, output: { ...cli.output, dir } })
  project.provide("torpor", join(dir, "torpor.js"))
  return () => rmSync(dir, { recursive: true })
}
