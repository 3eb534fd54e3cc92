import type { Row } from "./Row.ts"

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 })

export const number = (value: number): string => digits.format(value)

export const target = ({ target, unit }: Row): string => {
  if (target === undefined) return ""
  const { kind, limit } = target
  if (kind === "times") return limit < 1 ? `1/${Math.round(1 / limit)}` : `${limit}×`
  return `${kind === "plus" ? "+" : ""}${limit} ${unit}`
}
