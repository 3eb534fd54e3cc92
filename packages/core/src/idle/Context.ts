import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Values } from "../config/Config.ts"
import type { Services } from "../thread/Services.ts"

/** What the policies need from their host. */
export interface Context extends Pick<Services, "actors" | "clock" | "owner" | "store" | "settings" | "isStopping"> {
  readonly config: () => Values
  /** Runs an effect for as long as the host lives. */
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  /** Wakes the policies. */
  readonly onChange: () => void
}
