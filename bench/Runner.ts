import { execFileSync, spawnSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs"
import { loadavg, tmpdir } from "node:os"
import { join } from "node:path"
import * as Schema from "effect/Schema"
import { build } from "rolldown"
import { cli } from "../rolldown.config.ts"
import * as Catalog from "./Catalog.ts"
import * as Report from "./Report.ts"
import * as Results from "./Results.ts"
import { Row } from "./Row.ts"

const root = join(import.meta.dirname, "..")
const DEFAULT = ["peers", "scale", "memory"]

const decodeRows = Schema.decodeSync(Schema.fromJsonString(Schema.Array(Row)))

/** Runs the named sections and benchmarks, and gives the exit code. A missed target is a result, and no failure. */
export const main = async (args: ReadonlyArray<string>): Promise<number> => {
  const names = (args.length > 0 ? args : DEFAULT).flatMap((arg) =>
    Object.hasOwn(Catalog.sections, arg) ? Catalog.namesIn(arg) : [arg],
  )
  const unknown = names.find((name) => !Catalog.benchmarks.has(name))
  if (unknown !== undefined) {
    console.error(`There is no benchmark "${unknown}". Name a section, or some of its benchmarks:`)
    for (const section of Object.keys(Catalog.sections))
      console.error(`  ${section}: ${Catalog.namesIn(section).join(" ")}`)
    return 2
  }

  // That script installs the agents, and with this flag runs no test.
  execFileSync(process.execPath, [join(root, "scripts/test-agents.mjs"), "--help"], {
    stdio: ["ignore", "ignore", "inherit"],
  })
  const folder = mkdtempSync(join(tmpdir(), "torpor-bench-"))
  process.on("exit", () => rmSync(folder, { recursive: true }))
  await build({ ...cli, cwd: root, output: { ...cli.output, dir: join(folder, "cli") } })
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"))

  const failed = names.filter((name) => {
    const [began, file] = [Date.now(), join(folder, `${name}.json`)]
    const { status } = spawnSync(process.execPath, ["--expose-gc", join(import.meta.dirname, "child.ts"), name, file], {
      env: { BENCH_BUILD: folder },
      stdio: "inherit",
    })
    if (status !== 0) return true
    const rows = decodeRows(readFileSync(file, "utf8"))
    console.log(`\n${name}, in ${Math.round((Date.now() - began) / 1000)} s\n${Report.text(rows)}`)
    Results.save(name, { machine: Results.machine(), load: loadavg()[0] ?? 0, rows })
    return false
  })

  Report.write(Results.read())
  if (failed.length > 0) console.error(`\nThese failed, and keep their earlier results: ${failed.join(", ")}`)
  return failed.length > 0 ? 1 : 0
}
