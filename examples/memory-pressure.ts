/**
 * A tool host that keeps more tool output than its heap can hold, and is saved by its clean-up steps.
 *
 *   node --max-old-space-size=64 --max-semi-space-size=1 --expose-gc examples/memory-pressure.ts
 *
 * With `--no-cleanup` it registers no steps, and runs out of memory.
 */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import { FileReadCache, MemoryScope, PressureMonitor } from "torpor-runtime/memory"

const calls = 72
const mebibyteOfOutput = () => Array.from({ length: 128 * 1024 }, (_, index) => index)

const program = Effect.gen(function* () {
  const monitor = yield* PressureMonitor.PressureMonitor
  const files = yield* FileReadCache.FileReadCache
  const fs = yield* FileSystem.FileSystem
  const outputs: Array<Array<number>> = []

  // A stronger clean-up runs the weaker tiers' steps too, so each step only says how much more to drop.
  if (!process.argv.includes("--no-cleanup")) {
    const dropOldest = (count: number) => Effect.sync(() => outputs.splice(0, count).length)
    yield* monitor.onPressure("soft", dropOldest(1))
    yield* monitor.onPressure("hard", dropOldest(4))
    yield* monitor.onPressure("critical", dropOldest(Infinity))
  }
  yield* monitor.onEvent((event) => Console.log(`${event._tag}: ${event.tier}, ${outputs.length} outputs kept`))

  const counter = `${yield* fs.makeTempDirectoryScoped()}/counter.txt`
  yield* files.write(counter, "0")

  const increment = files.edit(counter, (text) => String(Number(text) + 1))
  const tool = increment.pipe(
    // Critical pressure empties the cache. An agent would be told why its edit was refused, and would read again.
    Effect.catchTag("FileRefused", ({ reason }) =>
      Console.log("edit refused:", reason).pipe(Effect.andThen(files.read(counter)), Effect.andThen(increment)),
    ),
    Effect.andThen(Effect.sync(() => outputs.push(mebibyteOfOutput()))),
    PressureMonitor.checkAfter,
  )

  for (let call = 0; call < calls; call++) yield* tool
  yield* Console.log(`finished ${yield* files.read(counter)} of ${calls} edits`)
})

program.pipe(
  Effect.scoped,
  Effect.provide(MemoryScope.layer({ defaults: { explicitGc: true } }).pipe(Layer.provideMerge(NodeFileSystem.layer))),
  NodeRuntime.runMain,
)
