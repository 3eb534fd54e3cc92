import * as Effect from "effect/Effect"
import { settingsOf } from "../idle/Eligibility.ts"
import * as Verdict from "../thread/Verdict.ts"
import type { Api } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import type { Registry } from "./Registry.ts"
import type { Runtime } from "./Runtime.ts"
import type { HostView, Inspection } from "../model/View.ts"

const look = (actor: Actor): Effect.Effect<readonly [string, Inspection]> =>
  Effect.map(Verdict.inspect(actor), (blockers) => {
    const requests = Array.from(actor.requests.values(), ({ request }) => request)
    const candidate = blockers.length === 0 && actor.state.phase === "loaded" ? actor.watch.candidate : null
    return [actor.thread.id, { blockers, requests, candidate }]
  })

/** Answers what only the owner knows. It takes no lease and sends no mail, so it neither wakes nor holds a thread. */
export const make = (
  runtime: Runtime,
  registry: Registry,
  figures: Effect.Effect<Pick<HostView, "kind" | "pressure" | "staleCallbacks">>,
): Api["inspect"] =>
  Effect.fnUntraced(function* ({ threads }) {
    const { budget, spares } = runtime.reclaimer()
    const owned = threads.flatMap((id) => registry.get(id) ?? [])
    const looks = Effect.forEach(owned, look, { concurrency: "unbounded" })
    const [found, status] = yield* Effect.all([looks, budget], { concurrency: 2 })
    const host: HostView = {
      pid: runtime.table.self.pid,
      mode: settingsOf(runtime).mode,
      ...(yield* figures),
      connections: registry.all().filter(({ link }) => link !== undefined).length,
      spares: spares
        .all()
        .map(({ agent, cwd, tree }) => ({ agent, cwd, pids: tree.lineage().agents.map((_) => _.pid) })),
      budget: status,
    }
    return { host, threads: Object.fromEntries(found) }
  })
