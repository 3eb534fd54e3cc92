/** The levels of memory pressure, and the rule that turns readings into one. */
import * as Schema from "effect/Schema"

/** The levels that call for a clean-up, weakest first. */
export const tiers = ["soft", "hard", "critical"] as const
export type Tier = (typeof tiers)[number]

export const Level: Schema.Literals<readonly ["normal", ...typeof tiers, "unknown"]> = Schema.Literals([
  "normal",
  ...tiers,
  "unknown",
])
export type Level = typeof Level.Type

/** Bytes in use, and the most there may be. */
export interface Usage {
  readonly used: number
  readonly limit: number
}

/** Every tier outranks no tier at all. */
export const outranks = (tier: Tier, other: Tier | undefined): boolean =>
  other === undefined || tiers.indexOf(tier) > tiers.indexOf(other)

/**
 * The fullest gauge decides, and thresholds are inclusive. A gauge that is unreadable or has no limit cannot hide
 * the pressure that another shows, but it does keep the level from being `normal`.
 */
export const levelOf = (gauges: ReadonlyArray<Usage | undefined>, thresholds: Record<Tier, number>): Level => {
  const ratios = gauges.flatMap((gauge) => (gauge !== undefined && gauge.limit > 0 ? [gauge.used / gauge.limit] : []))
  const fullest = Math.max(...ratios)
  return tiers.findLast((tier) => fullest >= thresholds[tier]) ?? (ratios.length < gauges.length ? "unknown" : "normal")
}
