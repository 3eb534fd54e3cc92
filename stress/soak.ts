import assert from "node:assert/strict"
import { fork } from "node:child_process"
import { once } from "node:events"
import { statSync } from "node:fs"
import { join } from "node:path"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Rig from "./Rig.ts"
import type { Measure } from "./soakDaemon.ts"

const [cycles = 1000] = process.argv.slice(2).map(Number)
const THREADS = 4
const SAMPLES = 10
const MiB = 2 ** 20

const main = Effect.gen(function* () {
  const { client, sandbox, env, home, model } = yield* Rig.make({})
  const daemon = fork(join(import.meta.dirname, "soakDaemon.mjs"), { env, execArgv: ["--expose-gc"], silent: true })
  daemon.stderr?.resume()
  yield* Effect.promise(() => once(daemon.stdout ?? daemon, "data"))
  const threads = yield* Effect.replicateEffect(
    client.start({ agent: "claude-code", cwd: sandbox.cwd, another: true }),
    THREADS,
  )
  const unloaded = (thread: string) => eventually(client.get({ thread }), ({ state }) => state === "unloaded")

  /** The timer does the unloading. Every fifth turn runs a tool, which asks for an approval. */
  const cycle = Effect.fnUntraced(function* (count: number) {
    const { id: thread } = yield* Effect.fromNullishOr(threads[count % THREADS])
    const content = count % 5 === 0 ? `run: touch file-${count}` : `message ${count}`
    yield* unloaded(thread)
    yield* Stream.runDrain(client.turn(yield* client.send({ thread, content, approve: "all" })))
    assert.equal(yield* model.runs(content), 1)
  })

  const sample = Effect.gen(function* () {
    yield* Effect.forEach(threads, ({ id }) => unloaded(id))
    // The last timers and sockets take a moment to go, so each count is the least of several.
    const ask = Effect.callback<Measure>((resume) => {
      daemon.once("message", (measure: Measure) => resume(Effect.succeed(measure))).send("measure")
    })
    const looks = yield* Effect.replicateEffect(Effect.delay(ask, 150), 4)
    const least = (key: keyof Measure) => Math.min(...looks.map((look) => look[key]))
    const mebibytes = (bytes: number) => Number((bytes / MiB).toFixed(2))
    return {
      heapMiB: mebibytes(least("heap")),
      rssMiB: mebibytes(least("rss")),
      walMiB: mebibytes(statSync(`${home.storeFile}-wal`).size),
      descriptors: least("descriptors"),
      handles: least("handles"),
      fibers: least("fibers"),
      processes: (yield* Witness.pids(sandbox)).length,
    }
  })

  const samples = []
  for (let count = 1; count <= cycles; count++) {
    yield* cycle(count)
    if (count % Math.ceil(cycles / SAMPLES) !== 0 && count !== cycles) continue
    samples.push(yield* sample)
    console.log(`cycle ${count}`, JSON.stringify(samples.at(-1)))
  }

  const receipts = (yield* Effect.forEach(threads, ({ id }) => client.receipts({ thread: id }))).flat()
  assert.equal(receipts.filter(({ complete, reason }) => complete && reason === "timeout").length, cycles)
  // By the third sample, every path has run.
  const [first, last] = [samples[2] ?? samples[0], samples.at(-1)]
  assert.ok(first && last)
  for (const key of ["descriptors", "handles", "fibers", "processes"] as const) {
    assert.ok(last[key] <= first[key], `${key} grew from ${first[key]} to ${last[key]}`)
  }
  assert.ok(last.heapMiB - first.heapMiB < 1.5, "the heap grew")
  assert.ok(last.rssMiB - first.rssMiB < 16, "resident memory grew")
  assert.ok(last.walMiB < 8, "the write-ahead log grew")
  console.log(
    `${cycles} cycles, each with a complete receipt. Node ${process.versions.node}, ${Math.round(process.uptime())} s`,
  )
})

NodeRuntime.runMain(Effect.scoped(main))
