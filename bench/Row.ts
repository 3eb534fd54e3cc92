/** What a benchmark reports. */
import * as Schema from "effect/Schema"

/** The median of one subject's samples, and their quartiles. */
export const Figure = Schema.Struct({
  name: Schema.String,
  samples: Schema.Int,
  low: Schema.Number,
  median: Schema.Number,
  high: Schema.Number,
  /** The mean over the samples, for all of the subject's processes. */
  cpuMs: Schema.optional(Schema.Number),
})
export type Figure = typeof Figure.Type

/** The most that is allowed: as a multiple of the baseline, as an excess over it, or as such. */
export const Target = Schema.Struct({ kind: Schema.Literals(["times", "plus", "value"]), limit: Schema.Number })
export type Target = typeof Target.Type

export const Row = Schema.Struct({
  measure: Schema.String,
  unit: Schema.String,
  torpor: Figure,
  baseline: Schema.optional(Figure),
  target: Schema.optional(Target),
})
export type Row = typeof Row.Type

export const times = (limit: number): Target => ({ kind: "times", limit })
export const plus = (limit: number): Target => ({ kind: "plus", limit })
export const atMost = (limit: number): Target => ({ kind: "value", limit })

export const quantile = (values: ReadonlyArray<number>, share: number): number => {
  const [sorted, rank] = [values.toSorted((a, b) => a - b), (values.length - 1) * share]
  const [below = NaN, above = NaN] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]]
  return below + (above - below) * (rank % 1)
}

export const figure = (name: string, values: ReadonlyArray<number>): Figure => ({
  name,
  samples: values.length,
  low: quantile(values, 0.25),
  median: quantile(values, 0.5),
  high: quantile(values, 0.75),
})

/** A figure that is compared with nothing. */
export const alone = (measure: string, unit: string, values: ReadonlyArray<number>, target?: Target): Row => ({
  measure,
  unit,
  torpor: figure("Torpor", values),
  target,
})

export const ratio = ({ torpor, baseline }: Row): number => torpor.median / (baseline?.median ?? NaN)

export const isMet = (row: Row): boolean => {
  const { torpor, baseline, target } = row
  const seen = { times: ratio(row), plus: torpor.median - (baseline?.median ?? NaN), value: torpor.median }
  return target === undefined || seen[target.kind] <= target.limit
}
