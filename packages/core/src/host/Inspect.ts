import * as Effect from "effect/Effect"
import type { Reclaimer } from "../idle/Reclaimer.ts"
import { watchOf } from "../idle/Watch.ts"
import type { HostView, Inspection } from "../model/View.ts"
import type { Api } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Services } from "../thread/Services.ts"
import * as Verdict from "../thread/Verdict.ts"

const look = (actor: Actor): Effect.Effect<readonly [string, Inspection]> =>
  Effect.map(Verdict.inspect(actor), (blockers) => {
    const { thread, phase, requests } = actor.snapshot()
    const candidate = blockers.length === 0 && phase._tag === "Loaded" ? watchOf(actor).candidate : null
    return [thread.id, { blockers, requests: Array.from(requests.values(), ({ request }) => request), candidate }]
  })

/** Answers what only the owner knows. It takes no lease and sends no mail, so it neither wakes nor holds a thread. */
export const make = (
  { actors, owner, settings }: Services,
  { budget, spares }: Reclaimer,
  figures: Effect.Effect<Pick<HostView, "kind" | "pressure" | "staleCallbacks">>,
): Api["inspect"] =>
  Effect.fnUntraced(function* ({ threads }) {
    const owned = threads.flatMap((id) => actors.get(id) ?? [])
    const looks = Effect.forEach(owned, look, { concurrency: "unbounded" })
    const [found, status] = yield* Effect.all([looks, budget], { concurrency: 2 })
    const host: HostView = {
      pid: owner.table.self.pid,
      mode: settings().mode,
      ...(yield* figures),
      connections: [...actors.values()].filter((actor) => actor.snapshot().link !== undefined).length,
      spares: spares.all().map(({ thread: { agent, cwd }, process }) => {
        return { agent, cwd, pids: process.tree.lineage().agents.map(({ pid }) => pid) }
      }),
      budget: status,
    }
    return { host, threads: Object.fromEntries(found) }
  })
