/** `torpor serve`, which also tells its parent what it holds. */
import { readdirSync } from "node:fs"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import { serve } from "../packages/cli/src/commands/Serve.ts"
import * as Heap from "../packages/cli/src/Heap.ts"

let fibers = 0
const ignore = () => {}

const measure = () => {
  gc?.()
  const { heapUsed, external, rss } = process.memoryUsage()
  const descriptors = readdirSync("/proc/self/fd").length
  return { heap: heapUsed + external, rss, descriptors, fibers, handles: process.getActiveResourcesInfo().length }
}
export type Measure = ReturnType<typeof measure>

process.on("message", () => process.send?.(measure()))

Heap.keepSmall()
Heap.collectAtExit()
serve({ metricsPort: undefined, onDemand: false }).pipe(
  Effect.scoped,
  Effect.provide(NodeFileSystem.layer),
  Effect.withSupervisor({ onStart: () => fibers++, onEnd: () => fibers--, onBlock: ignore, onUnblock: ignore }),
  NodeRuntime.runMain,
)
