/** The results as text, and as the tables between the markers of docs/performance.md. */
import { execFileSync } from "node:child_process"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Catalog from "./Catalog.ts"
import * as Chart from "./Chart.ts"
import * as Format from "./Format.ts"
import * as Results from "./Results.ts"
import * as Row from "./Row.ts"

const root = join(import.meta.dirname, "..")
const page = join(root, "docs/performance.md")

const spread = ({ median, low, high, samples }: Row.Figure, unit: string) =>
  `${Format.number(median)} ${unit}${samples > 1 ? ` (${Format.number(low)}–${Format.number(high)})` : ""}`

const columns: Record<string, (row: Row.Row) => string | undefined> = {
  Measure: ({ measure }) => measure,
  Torpor: ({ torpor, unit }) => spread(torpor, unit),
  Beside: ({ baseline, unit }) => baseline && `${baseline.name}: ${spread(baseline, unit)}`,
  Ratio: (row) => row.baseline && Row.ratio(row).toFixed(2),
  "CPU, ms": ({ torpor, baseline }) =>
    [torpor.cpuMs, baseline?.cpuMs].flatMap((ms) => (ms === undefined ? [] : Format.number(ms))).join(" / "),
  "Target, at most": (row) => row.target && `${Format.target(row)}: ${Row.isMet(row) ? "met" : "**missed**"}`,
}

/** A header, then the rows, without the columns that none of them has. */
const cells = (rows: ReadonlyArray<Row.Row>) => {
  const used = Object.entries(columns).filter(([, cell]) => rows.some(cell))
  return [used.map(([name]) => name), ...rows.map((row) => used.map(([, cell]) => cell(row) ?? ""))]
}

export const text = (rows: ReadonlyArray<Row.Row>): string => {
  const lines = cells(rows).map((line) => line.map((cell) => cell.replace(/[`*]/g, "")))
  const width = (column: number) => Math.max(...lines.map((line) => line[column]?.length ?? 0))
  return lines
    .map((line) =>
      line
        .map((cell, column) => `  ${cell.padEnd(width(column))}`)
        .join("")
        .trimEnd(),
    )
    .join("\n")
}

/** The wide run has some hundred rows. The page shows those where the large input costs most, if one notices it. */
const widestGaps = (rows: ReadonlyArray<Row.Row>) =>
  rows
    .filter((row) => row.torpor.median >= 50 && Row.ratio(row) >= 2)
    .toSorted((a, b) => Row.ratio(b) - Row.ratio(a))
    .slice(0, 15)

const markdown = (section: string, runs: ReadonlyArray<Results.Run>): string => {
  if (runs.length === 0) return "This has not been run."
  const rows = runs.flatMap(({ rows }) => rows)
  const [header = [], ...body] = cells(section === "wide" ? widestGaps(rows) : rows)
  const table = [header, header.map(() => "-"), ...body].map((line) => `| ${line.join(" | ")} |`)
  const machines = [...new Set(runs.map(({ machine }) => machine))].join("; and ")
  const load = Math.max(...runs.map(({ load }) => load)).toFixed(1)
  return `${table.join("\n")}\n\n${machines}. Load average up to ${load}.`
}

export const write = (results: Results.Results): void => {
  const runsOf = (section: string) => Catalog.namesIn(section).flatMap((name) => results[name] ?? [])
  const marked = /(<!-- bench:(\S+) -->).*?(<!-- \/bench -->)/gs
  const filled = readFileSync(page, "utf8").replace(
    marked,
    (_, open, section, close) => `${open}\n\n${markdown(section, runsOf(section))}\n\n${close}`,
  )
  writeFileSync(page, filled)
  writeFileSync(join(root, "docs/performance.svg"), Chart.svg(runsOf("peers").flatMap(({ rows }) => rows)))
  execFileSync(process.execPath, [join(root, "node_modules/.bin/oxfmt"), page, Results.file], { cwd: root })
}
