/** Runs one benchmark, and writes its rows to a file. Each gets a process of its own, so that none inherits a heap. */
import { writeFileSync } from "node:fs"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { benchmarks } from "./Catalog.ts"

const [name = "", file = ""] = process.argv.slice(2)

Effect.scoped(benchmarks.get(name) ?? Effect.die(`There is no benchmark "${name}".`)).pipe(
  Effect.map((rows) => writeFileSync(file, JSON.stringify(rows))),
  Effect.provideService(References.MinimumLogLevel, "Warn"),
  NodeRuntime.runMain({ teardown: (exit) => process.exit(exit._tag === "Success" ? 0 : 1) }),
)
