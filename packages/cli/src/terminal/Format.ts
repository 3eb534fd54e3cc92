import * as Option from "effect/Option"

const MIB = 2 ** 20

export const bytes = (count: number): string =>
  count < 1024 * MIB ? `${Math.ceil(count / MIB)} MiB` : `${(count / 1024 / MIB).toFixed(1)} GiB`

const units = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }

/** In the largest unit that it fills twice, so that 90 s does not read as 1 m. */
export const duration = (millis: number): string => {
  const [unit, size] = Object.entries(units).find(([, size]) => millis >= 2 * size) ?? ["ms", 1]
  return `${Math.floor(Math.max(0, millis) / size)}${unit}`
}

export const age = (since: number, now: number): string =>
  now - since < 2000 ? `${now - since < 1000 ? 0 : 1}s` : duration(now - since)

export const A_DURATION = "a duration of 100ms to 24d, such as 30s or 10m"

/** Milliseconds from `500ms`, `30s`, `10m`, `1.5h` or `2d`, within what a timer can hold. */
export const parseDuration = (text: string): Option.Option<number> => {
  const [, amount, name] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/.exec(text) ?? []
  const millis = Math.round(Number(amount) * Number(Object.entries(units).find(([unit]) => unit === name)?.[1]))
  return millis >= 100 && millis < 2 ** 31 ? Option.some(millis) : Option.none()
}

export const count = (amount: number, noun: string): string =>
  `${amount} ${noun}${amount === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`

/** The local time, as `2027-01-31 14:05:09`. */
export const time = (at: number): string =>
  new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ")
