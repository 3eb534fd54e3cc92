/** The CPU time and memory of all processes in a sandbox, as Linux counts them. */
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import type { Sandbox } from "@torpor/adapters/testing/Sandbox"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Linux from "@torpor/core/process/Linux"

const TICK_MS = 10

/** User and system time: the process's own, then that of the children it has waited for. */
const ticks = (pid: number): Effect.Effect<ReadonlyArray<number>> =>
  Effect.try(() => readFileSync(`/proc/${pid}/stat`, "utf8")).pipe(
    Effect.map((line) => line.slice(line.lastIndexOf(")") + 2).split(" ", 15)),
    Effect.match({ onSuccess: (fields) => fields.slice(11).map(Number), onFailure: () => [] }),
  )

/** A counter that takes in the sandbox's live processes, the commands that this one has run, and all that they ran. */
export const cpuMs: (sandbox: Sandbox) => Effect.Effect<number> = Effect.fnUntraced(function* (sandbox) {
  const live = yield* Effect.forEach(yield* Witness.pids(sandbox), ticks)
  const ended = (yield* ticks(process.pid)).slice(2)
  return Num.sumAll([...live.flat(), ...ended]) * TICK_MS
})

export const ownCpuMs = (): number => Num.sumAll(Object.values(process.cpuUsage())) / 1000

/** Waits until the sandbox's processes have finished starting or leaving, so that they slow no other subject. */
export const quiet: (sandbox: Sandbox) => Effect.Effect<void> = Effect.fnUntraced(function* (sandbox) {
  for (let before = -Infinity, now = yield* cpuMs(sandbox); now - before > TICK_MS;) {
    yield* Effect.sleep(150)
    ;[before, now] = [now, yield* cpuMs(sandbox)]
  }
})

export interface Memory {
  readonly anonymous: number
  readonly proportional: number
}

/** In MB. */
export const memory: (sandbox: Sandbox) => Effect.Effect<Memory> = Effect.fnUntraced(function* (sandbox) {
  const table = Linux.make()
  const each = yield* Effect.forEach(yield* Witness.pids(sandbox), (pid) => table.memory({ pid, start: 0 }))
  const total = (kind: keyof Memory) => Num.sumAll(each.map((one) => one[kind])) / 1e6
  return { anonymous: total("anonymous"), proportional: total("proportional") }
})

export const liveHeapBytes = (): number => {
  if (globalThis.gc === undefined) throw new Error("This needs node --expose-gc.")
  globalThis.gc()
  globalThis.gc()
  return process.memoryUsage().heapUsed
}
