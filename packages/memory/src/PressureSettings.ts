/** A monitor's thresholds, cooldown and GC switch, and how the environment overrides them. */
import * as Config from "effect/Config"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Tier } from "./Pressure.ts"

export interface PressureSettings extends Readonly<Record<Tier, number>> {
  readonly cooldownMs: number
  readonly explicitGc: boolean
}

export const defaults: PressureSettings = { soft: 0.5, hard: 0.65, critical: 0.8, cooldownMs: 5000, explicitGc: false }

const Ratio = Schema.Finite.check(Schema.isBetween({ minimum: 0.3, maximum: 0.98 }))

const validate = Schema.decodeEffect(
  Schema.Struct({
    soft: Ratio,
    hard: Ratio,
    critical: Ratio,
    cooldownMs: Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0)),
    explicitGc: Schema.Boolean,
  }).check(
    Schema.makeFilter(
      ({ soft, hard, critical }) =>
        (soft < hard && hard < critical) || `Expected soft < hard < critical, got ${soft}, ${hard} and ${critical}`,
    ),
  ),
)

export interface Options {
  /** The start of the variables' names. `TORPOR` unless given. */
  readonly prefix?: string
  /** The program's own defaults. Invalid ones are a defect. */
  readonly defaults?: Partial<PressureSettings>
}

/** Reads the variables. One bad value discards them all, with a warning: half of a set of thresholds means nothing. */
export const load: (options?: Options) => Effect.Effect<PressureSettings> = Effect.fnUntraced(function* (options = {}) {
  const base = yield* Effect.orDie(validate({ ...defaults, ...options.defaults }))
  const prefix = `${options.prefix ?? "TORPOR"}_MEMORY`
  const ratio = (tier: Tier) =>
    Config.schema(Ratio, `${prefix}_PRESSURE_${tier.toUpperCase()}`).pipe(Config.withDefault(base[tier]))

  return yield* Config.all({
    soft: ratio("soft"),
    hard: ratio("hard"),
    critical: ratio("critical"),
    explicitGc: Config.Boolean(`${prefix}_ENABLE_GC`).pipe(Config.withDefault(base.explicitGc)),
  }).pipe(
    Effect.mapError((error) => error.cause),
    Effect.flatMap((overrides) => validate({ ...base, ...overrides })),
    Effect.catch((error) => {
      const warning = `Ignoring the ${prefix}_* variables and using the defaults: ${error.message.replace(/\s+/g, " ")}`
      return Console.error(warning).pipe(Effect.andThen(Effect.logDebug(warning)), Effect.as(base))
    }),
  )
})
