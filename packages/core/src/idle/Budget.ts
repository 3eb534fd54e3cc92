import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import type { Runtime } from "../host/Runtime.ts"
import type { HostView } from "../model/View.ts"
import { members } from "../process/Census.ts"
import type { Memory } from "../process/ProcessTable.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Alarm } from "./Alarm.ts"
import * as Nominee from "./Eligibility.ts"
import * as Verdict from "../thread/Verdict.ts"

/** Keeps the process trees of one host's connections within `memory.budget`. It never refuses a message. */
export interface Budget {
  /** Unloads safe connections, the oldest first, until the rest fit. */
  readonly enforce: Effect.Effect<void>
  /** The same, with room for one more connection of that agent. */
  readonly makeRoom: (agent: string) => Effect.Effect<void>
  /** Whether one more agent would fit as things are. */
  readonly hasRoom: (agent: string) => Effect.Effect<boolean>
  readonly status: Effect.Effect<HostView["budget"]>
}

/** The longest that a load waits for room. The unloads go on without it. */
const ROOM_WAIT_MS = 1000
/** For how long the thread that was used last is spared. Its user is probably typing the next message. */
const IN_USE_MS = 60_000

/** `ByteSize` throws on some sizes that the config takes, such as `512KB` and `0.1GiB`. */
export const toBytes = (budget: string, effectiveLimit: number): number => {
  const power = 1 + ["K", "M", "G", "T"].findIndex((prefix) => budget.toUpperCase().includes(prefix))
  const unit = budget.endsWith("%") ? effectiveLimit / 100 : (budget.includes("i") ? 1024 : 1000) ** power
  return Math.ceil(parseFloat(budget) * unit)
}

const sum = (memories: Iterable<Memory>, field: keyof Memory): number =>
  [...memories].reduce((total, memory) => total + memory[field], 0)

export const make = (runtime: Runtime, roster: Nominee.Roster, alarm: Alarm, effectiveLimit: number): Budget => {
  const lock = Semaphore.makeUnsafe(1)
  let overBecause: string | null = null

  const limit = () => {
    const { budget } = runtime.config().memory
    return budget === null ? null : toBytes(budget, effectiveLimit)
  }

  const weigh = (tree: ProcessTree): Effect.Effect<readonly [ProcessTree, Memory]> =>
    tree.census.pipe(
      Effect.flatMap((census) => Effect.forEach(members(census), runtime.table.memory, { concurrency: "unbounded" })),
      Effect.orElseSucceed(() => []),
      Effect.map((all) => [tree, { proportional: sum(all, "proportional"), anonymous: sum(all, "anonymous") }]),
    )

  const measure = Effect.suspend(() => {
    const trees = new Set(roster.all().flatMap(({ link }) => (link === undefined ? [] : [link.tree])))
    for (const { tree } of runtime.reclaimer().spares.all()) trees.add(tree)
    return Effect.map(Effect.forEach(trees, weigh, { concurrency: "unbounded" }), (weights) => new Map(weights))
  })

  /** What one more connection adds: the executable is shared, so about the anonymous memory of the leanest like it. */
  const estimate = (weights: ReadonlyMap<ProcessTree, Memory>, agent: string | undefined): number => {
    const sizes = roster.all().flatMap(({ link, thread }) => {
      const weight = link !== undefined && thread.agent === agent ? weights.get(link.tree) : undefined
      return weight === undefined || weight.anonymous === 0 ? [] : [weight.anonymous]
    })
    return sizes.length === 0 ? 0 : sizes.reduce((a, b) => Math.min(a, b))
  }

  /** For how many more milliseconds it is the thread in use. */
  const sparedFor = ({ watch }: Actor): number => {
    const isLater = (other: Actor) => other.state.phase !== "unloaded" && other.watch.activeAt > watch.activeAt
    const left = watch.activeAt + IN_USE_MS - runtime.elapsed()
    return left <= 0 || roster.all().some(isLater) ? 0 : left
  }

  const explain = (): string => {
    const reasons = roster.all().flatMap((actor) => {
      const kinds = new Set<string>([...Verdict.known(actor), ...actor.watch.blockers].map(({ kind }) => kind))
      if (!Verdict.isAllowlisted(actor)) kinds.add("not-allowlisted")
      if (kinds.size === 0 && sparedFor(actor) > 0) kinds.add("in use")
      return actor.link === undefined || kinds.size === 0 ? [] : [`${actor.thread.name} (${[...kinds].join(", ")})`]
    })
    return `nothing safe is left to unload: ${reasons.join(", ")}`
  }

  /** Returns why the host is still over its budget, if it is and no unload is under way. */
  const relieve = Effect.fnUntraced(function* (limitBytes: number, agent?: string) {
    let weights = yield* measure
    const wanted = limitBytes - estimate(weights, agent)
    /** In `observe` mode: what would have been freed. */
    let spared = 0
    const fits = () => sum(weights.values(), "proportional") - spared <= wanted

    const { spares } = runtime.reclaimer()
    while (!fits() && spares.all().length > 0) {
      yield* spares.trim(spares.all().length - 1)
      weights = yield* measure
    }
    const { mode } = Nominee.settingsOf(runtime)
    if (mode === "off") return fits() ? null : "the mode is off"
    for (const group of Nominee.idle(roster)) {
      const [actor] = group
      const { link, watch } = actor
      if (link === undefined) continue
      if (fits()) {
        for (const member of group) if (member.watch.candidate === "budget") member.watch.forget()
        continue
      }

      if (sparedFor(actor) > 0) {
        alarm.ringIn(sparedFor(actor))
        continue
      }
      if (Nominee.standing(group, runtime)._tag === "Ready") {
        // Shared pages shift to the survivors, so what was freed can only be known by measuring again.
        if ((yield* Nominee.nominate(actor, roster, "budget"))._tag === "Closed") weights = yield* measure
        runtime.onChange()
        if (actor.link !== link) continue
      }
      const standing = Nominee.standing(group, runtime)
      if (standing._tag !== "Ready") alarm.ringIn(standing.at - runtime.elapsed())
      if (watch.candidate !== null) spared += weights.get(link.tree)?.proportional ?? 0
      else if (standing._tag === "Pending") return null
    }
    if (!fits()) return explain()
    return spared > 0 ? "the mode is observe" : null
  })

  const run = (agent?: string) =>
    lock.withPermit(
      Effect.suspend(() => {
        const limitBytes = limit()
        return limitBytes === null ? Effect.succeed(null) : relieve(limitBytes, agent)
      }),
    )

  return {
    enforce: Effect.flatMap(run(), (why) => {
      const isNews = why !== null && why !== overBecause
      overBecause = why
      return isNews ? Effect.logWarning(`Over the memory budget: ${why}`) : Effect.void
    }),
    makeRoom: (agent) =>
      Effect.suspend(() => {
        if (limit() === null || Nominee.settingsOf(runtime).mode !== "enforce") return Effect.void
        return Effect.asVoid(Effect.timeoutOption(Fiber.await(runtime.fork(run(agent))), ROOM_WAIT_MS))
      }),
    hasRoom: Effect.fnUntraced(function* (agent) {
      const limitBytes = limit()
      if (limitBytes === null) return true
      const weights = yield* measure
      return sum(weights.values(), "proportional") + estimate(weights, agent) <= limitBytes
    }),
    status: Effect.gen(function* () {
      const limitBytes = limit()
      if (limitBytes === null) return null
      const usedBytes = sum((yield* measure).values(), "proportional")
      return { limitBytes, usedBytes, overBecause: usedBytes > limitBytes ? overBecause : null }
    }),
  }
}
