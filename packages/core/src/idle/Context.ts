import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Values } from "../config/Config.ts"
import type { Usage } from "../model/View.ts"
import type { Services } from "../thread/Services.ts"

/** The user's other hosts. */
export interface Peers {
  /** Which limits count all hosts together. One that does not counts this host alone. */
  readonly share: { readonly cap: boolean; readonly budget: boolean }
  /** What they hold. With `hasChanged`, each of them also looks at the limits again. */
  readonly ask: (params: { weigh: boolean; hasChanged: boolean }) => Effect.Effect<ReadonlyArray<Usage>>
}

/** What the policies need from their host. */
export interface Context extends Pick<Services, "actors" | "clock" | "owner" | "store" | "settings" | "isStopping"> {
  readonly config: () => Values
  /** Runs an effect for as long as the host lives. */
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  readonly peers: Peers | undefined
  /** Wakes the policies. */
  readonly onChange: () => void
}
