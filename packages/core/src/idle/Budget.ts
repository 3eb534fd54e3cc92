import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import type { HostView, Usage } from "../model/View.ts"
import { members } from "../process/Census.ts"
import type { Memory } from "../process/ProcessTable.ts"
import type { ProcessTree } from "../process/ProcessTree.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Alarm } from "./Alarm.ts"
import * as Verdict from "../thread/Verdict.ts"
import type { Context } from "./Context.ts"
import * as Eligibility from "./Eligibility.ts"
import { activeAt, type Sharing } from "./Sharing.ts"
import type { Spares } from "./Spares.ts"
import { watchOf } from "./Watch.ts"

/** Keeps the process trees of all connections within `memory.budget`. It never refuses a message. */
export interface Budget {
  /** Unloads safe connections, the oldest first, until the rest fit. */
  readonly enforce: Effect.Effect<void>
  /** The same, with room for one more connection of that agent. */
  readonly makeRoom: (agent: string) => Effect.Effect<void>
  /** Whether one more agent would fit as things are. */
  readonly hasRoom: (agent: string) => Effect.Effect<boolean>
  /** What this host holds, weighed. */
  readonly usage: Effect.Effect<ReadonlyArray<Usage>>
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

const bytesOf = (usage: ReadonlyArray<Usage>): number => usage.reduce((total, { bytes }) => total + bytes, 0)

export const make = (
  context: Context,
  spares: Spares,
  sharing: Sharing,
  alarm: Alarm,
  effectiveLimit: number,
): Budget => {
  const { clock, settings, owner } = context
  const lock = Semaphore.makeUnsafe(1)
  let overBecause: string | null = null

  const limit = () => {
    const { budget } = context.config().memory
    return budget === null ? null : toBytes(budget, effectiveLimit)
  }

  const weigh = (tree: ProcessTree): Effect.Effect<readonly [ProcessTree, Memory]> =>
    tree.census.pipe(
      Effect.flatMap((census) => Effect.forEach(members(census), owner.table.memory, { concurrency: "unbounded" })),
      Effect.orElseSucceed(() => []),
      Effect.map((all) => [tree, { proportional: sum(all, "proportional"), anonymous: sum(all, "anonymous") }]),
    )

  const connections = () =>
    [...context.actors.values()].flatMap((actor) => {
      const { link, thread } = actor.snapshot()
      return link === undefined ? [] : [{ actor, thread, tree: link.tree }]
    })

  const measure = Effect.suspend(() =>
    Effect.map(
      Effect.forEach(sharing.own().keys(), weigh, { concurrency: "unbounded" }),
      (weights) => new Map(weights),
    ),
  )

  /** What one more connection adds: the executable is shared, so about the anonymous memory of the leanest like it. */
  const estimate = (weights: ReadonlyMap<ProcessTree, Memory>, agent: string | undefined): number => {
    const sizes = connections()
      .filter(({ thread }) => thread.agent === agent)
      .map(({ tree }) => weights.get(tree)?.anonymous ?? 0)
      .filter((size) => size > 0)
    return sizes.length === 0 ? 0 : Math.min(...sizes)
  }

  /** For how many more milliseconds it is the thread in use. */
  const sparedFor = (actor: Actor, others: ReadonlyArray<Usage>): number => {
    if (others.some((other) => other.activeAt > actor.snapshot().thread.activeAt)) return 0
    const { activeAt } = watchOf(actor)
    const isLater = (other: Actor) => other.snapshot().phase._tag !== "Unloaded" && watchOf(other).activeAt > activeAt
    const left = activeAt + IN_USE_MS - clock.elapsed()
    return left <= 0 || [...context.actors.values()].some(isLater) ? 0 : left
  }

  const explain = (others: ReadonlyArray<Usage>): string => {
    const reasons = connections().flatMap(({ actor, thread }) => {
      const kinds = new Set<string>([...Verdict.known(actor), ...Verdict.latest(actor)].map(({ kind }) => kind))
      if (!Verdict.isAllowlisted(actor)) kinds.add("not-allowlisted")
      if (kinds.size === 0 && sparedFor(actor, others) > 0) kinds.add("in use")
      return kinds.size === 0 ? [] : [`${thread.name} (${[...kinds].join(", ")})`]
    })
    const elsewhere = others.length === 0 ? [] : [`${others.length} agent(s) of other hosts`]
    return `nothing safe is left to unload: ${[...reasons, ...elsewhere].join(", ")}`
  }

  /** Returns why the host is still over its budget, if it is and no unload is under way. */
  const relieve = Effect.fnUntraced(function* (limitBytes: number, agent?: string) {
    const others = yield* sharing.others("budget")
    let weights = yield* measure
    const wanted = limitBytes - estimate(weights, agent) - bytesOf(others)
    /** What the other hosts are about to free, of all that is older than that. */
    const freedElsewhere = (before: number) =>
      bytesOf(others.filter((other) => other.standing !== "stays" && other.activeAt < before))
    /** In `observe` mode: what would have been freed. */
    let spared = 0
    const fits = (freed = 0) => sum(weights.values(), "proportional") - spared - freed <= wanted

    while (!fits() && spares.all().length > 0) {
      yield* spares.trim(spares.all().length - 1)
      weights = yield* measure
    }
    const { mode } = settings()
    if (mode === "off") return fits() ? null : "the mode is off"
    for (const group of Eligibility.idleGroups(context)) {
      const [actor] = group
      const { link } = actor.snapshot()
      if (link === undefined) continue
      if (fits(freedElsewhere(activeAt(group)))) {
        for (const watch of group.map(watchOf)) if (watch.candidate === "budget") watch.forget()
        continue
      }

      if (sparedFor(actor, others) > 0) {
        alarm.ringIn(sparedFor(actor, others))
        continue
      }
      if (Eligibility.standing(context, group)._tag === "Ready") {
        // Shared pages shift to the survivors, so what was freed can only be known by measuring again.
        if ((yield* Eligibility.nominate(context, group, "budget"))._tag === "Closed") weights = yield* measure
        context.onChange()
        if (actor.snapshot().link !== link) continue
      }
      const standing = Eligibility.standing(context, group)
      if (standing._tag !== "Ready") alarm.ringIn(standing.at - clock.elapsed())
      if (watchOf(actor).candidate !== null) spared += weights.get(link.tree)?.proportional ?? 0
      else if (standing._tag === "Pending") return null
    }
    if (!fits(freedElsewhere(Infinity))) return explain(others)
    return spared > 0 ? "the mode is observe" : null
  })

  const usedInAll = (weights: ReadonlyMap<ProcessTree, Memory>) =>
    Effect.map(sharing.others("budget"), (others) => sum(weights.values(), "proportional") + bytesOf(others))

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
        if (limit() === null || settings().mode !== "enforce") return Effect.void
        return Effect.asVoid(Effect.timeoutOption(Fiber.await(context.fork(run(agent))), ROOM_WAIT_MS))
      }),
    hasRoom: Effect.fnUntraced(function* (agent) {
      const limitBytes = limit()
      if (limitBytes === null) return true
      const weights = yield* measure
      return (yield* usedInAll(weights)) + estimate(weights, agent) <= limitBytes
    }),
    usage: Effect.map(measure, (weights) =>
      Array.from(sharing.own(), ([tree, usage]) => ({ ...usage, bytes: weights.get(tree)?.proportional ?? 0 })),
    ),
    status: Effect.gen(function* () {
      const limitBytes = limit()
      if (limitBytes === null) return null
      const usedBytes = yield* usedInAll(yield* measure)
      return { limitBytes, usedBytes, overBecause: usedBytes > limitBytes ? overBecause : null }
    }),
  }
}
