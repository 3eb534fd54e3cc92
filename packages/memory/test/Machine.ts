import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Path from "node:path"
import { FileReadCache, MemoryGauge, MemoryScope, PressureMonitor, type PressureEvent } from "../src/index.ts"

export const withEnv = (env: Record<string, string>) =>
  Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))

export const onDisk = Effect.provide(NodeFileSystem.layer)

/** A temporary folder holding `files`. The result gives the path of a name in it. */
export const folderWith = Effect.fnUntraced(function* (files: Record<string, string>) {
  const fs = yield* FileSystem.FileSystem
  const root = yield* fs.makeTempDirectoryScoped()
  for (const [name, text] of Object.entries(files)) {
    yield* fs.makeDirectory(Path.dirname(Path.join(root, name)), { recursive: true })
    yield* fs.writeFileString(Path.join(root, name), text)
  }
  return (name = "") => Path.join(root, name)
}, onDisk)

/** Lets enough event-loop turns pass for a check, its clean-ups and their listeners. */
export const settle = Effect.replicateEffect(Effect.yieldNow, 12, { discard: true })

/** RSS for each level. Both limits of the machine are 1000 bytes. */
export const rssAt = { normal: 100, soft: 500, hard: 650, critical: 800 }

/** A root scope on a machine whose readings the test sets. */
export const makeMachine = Effect.fnUntraced(function* (options?: MemoryScope.Options) {
  const readings = { rss: rssAt.normal, heap: 100, heapLimit: 1000, unreadable: false }
  const counts = { checks: 0, collections: 0 }
  const gauge = Layer.succeed(MemoryGauge.MemoryGauge, {
    limit: 1000,
    rss: Effect.try(() => {
      if (readings.unreadable) throw new Error("EMFILE")
      return readings.rss
    }),
    heap: Effect.sync(() => {
      counts.checks++
      return { used: readings.heap, limit: readings.heapLimit }
    }),
    collectGarbage: Effect.sync(() => counts.collections++),
  })
  const context = yield* Layer.build(
    MemoryScope.layerWithoutGauge(options).pipe(Layer.provide([gauge, NodeFileSystem.layer])),
  ).pipe(withEnv({}))
  const monitor = Context.get(context, PressureMonitor.PressureMonitor)
  const events: Array<PressureEvent.PressureEvent> = []
  yield* monitor.onEvent((event) => Effect.sync(() => events.push(event)))

  return {
    readings,
    counts,
    context,
    monitor,
    cache: Context.get(context, FileReadCache.FileReadCache),
    child: Context.get(context, MemoryScope.MemoryScope).child,
    events,
    cleanUps: () => events.filter((event) => event._tag === "memory-cleanup-completed").map((event) => event.tier),
    streaks: (tag: "memory-cleanup-failed" | "memory-cleanup-ineffective") =>
      events.flatMap((event) => (event._tag === tag ? [event.consecutive] : [])),
    checkAt: Effect.fnUntraced(function* (level: keyof typeof rssAt, target?: typeof monitor) {
      readings.rss = rssAt[level]
      yield* (target ?? monitor).scheduleCheck
      yield* settle
    }),
  }
})

export const refusal = <A, E>(effect: Effect.Effect<A, E | FileReadCache.FileRefused>) =>
  Effect.map(Effect.flip(effect), (error) => (error instanceof FileReadCache.FileRefused ? error.reason : error))
