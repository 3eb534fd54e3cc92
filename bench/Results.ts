/** bench/results.json: the latest run of each benchmark. */
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { availableParallelism, cpus, totalmem } from "node:os"
import { join } from "node:path"
import * as Schema from "effect/Schema"
import agents from "../agents/package.json" with { type: "json" }
import manifest from "../package.json" with { type: "json" }
import { Row } from "./Row.ts"

const Run = Schema.Struct({
  machine: Schema.String,
  /** The load average of its last minute, its own work included. */
  load: Schema.Number,
  rows: Schema.Array(Row),
})
export type Run = typeof Run.Type

const Results = Schema.Record(Schema.String, Run)
export type Results = typeof Results.Type

export const file: string = join(import.meta.dirname, "results.json")

export const machine = (): string =>
  `${availableParallelism()} cores (${cpus()[0]?.model.trim()}), ${Math.round(totalmem() / 2 ** 30)} GiB, Linux, ` +
  `Node ${process.versions.node}; Claude Code ${manifest.devDependencies["@anthropic-ai/claude-code"]}, ` +
  `claude-agent-acp ${agents.dependencies["@agentclientprotocol/claude-agent-acp"]}, acpx ${agents.dependencies.acpx}`

export const read = (): Results =>
  existsSync(file) ? Schema.decodeSync(Schema.fromJsonString(Results))(readFileSync(file, "utf8")) : {}

const rounded = (_: string, value: unknown) => (typeof value === "number" ? Number(value.toPrecision(5)) : value)

export const save = (name: string, run: Run): void =>
  writeFileSync(file, JSON.stringify({ ...read(), [name]: run }, rounded))
