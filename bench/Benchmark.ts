import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

export type Benchmark = Effect.Effect<ReadonlyArray<Row.Row>, unknown, Scope.Scope>

/** A subject whose memory is measured once `fill` has run. */
export interface Load {
  readonly name: string
  readonly agent?: Site.Options["agent"]
  readonly fill: (site: Site.Site) => Effect.Effect<unknown>
}

/** V8 gives memory back some seconds after a process falls silent. */
const REST = "20 seconds"

const weigh = Effect.fnUntraced(function* ({ agent, fill }: Load) {
  const site = yield* Site.make({ agent })
  yield* fill(site)
  yield* Effect.sleep(REST)
  return yield* Usage.memory(site.sandbox)
}, Effect.scoped)

/** One runs after the other. Side by side they would share pages, and lower each other's proportional memory. */
export const memory = (measure: string, target: Row.Target, baseline: Load, torpor: Load): Benchmark =>
  Effect.map(Effect.all([weigh(baseline), weigh(torpor)]), ([theirs, ours]) =>
    (["anonymous", "proportional"] as const).map((kind) => ({
      measure: `${measure}, ${kind} memory`,
      unit: "MB",
      baseline: Row.figure(baseline.name, [theirs[kind]]),
      torpor: Row.figure(torpor.name, [ours[kind]]),
      target: kind === "anonymous" ? target : undefined,
    })),
  )
