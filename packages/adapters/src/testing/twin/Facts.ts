/** What is compared between the twins, as a flat list that fits every model API. */
import * as Predicate from "effect/Predicate"

export interface Fact {
  /** Such as `messages.user.content`, `tools.name` or `file notes.txt`. */
  readonly where: string
  readonly text: string
}

/** The values in a JSON document, in order. Text is the same fact as a plain string and in a block of its own.
 * The model sees neither the marks for the cache, which move with each request, nor what Codex says of itself. */
export const flatten = (where: string, value: unknown): ReadonlyArray<Fact> => {
  if (Array.isArray(value)) return value.flatMap((item) => flatten(where, item))
  if (!Predicate.isObject(value)) return [{ where, text: String(value) }]
  const { role, cache_control: _mark, client_metadata: _telemetry, ...fields } = value
  const inside = typeof role === "string" ? `${where}.${role}` : where
  return Object.entries(fields).flatMap(([key, field]) => {
    if (role !== undefined && (key === "id" || key === "type")) return []
    if (key === "type" && (field === "text" || field === "input_text")) return []
    return flatten(key === "text" ? inside : `${inside}.${key}`, field)
  })
}

const lines = (facts: ReadonlyArray<Fact>) =>
  facts.flatMap(({ where, text }) =>
    text.split("\n").flatMap((line) => (line.trim() === "" ? [] : `${where}: ${line}`)),
  )

const sharedStart = <A>(left: ArrayLike<A>, right: ArrayLike<A>) => {
  let length = 0
  while (length < left.length && length < right.length && left[length] === right[length]) length++
  return length
}

const SHOWN_LINES = 8
const SHOWN_COLUMNS = 240

/** The lines of one side, less as many of each as the other side has. */
const surplus = (side: ReadonlyArray<string>, other: ReadonlyArray<string>) => {
  const unmatched = [...other]
  return side.filter((line) => {
    const at = unmatched.indexOf(line)
    if (at >= 0) unmatched.splice(at, 1)
    return at < 0
  })
}

/** Where the twins part, and the lines that only one of them has, cut short. It is `undefined` if they are the same. */
export const diff = (loaded: ReadonlyArray<Fact>, woken: ReadonlyArray<Fact>): string | undefined => {
  const start = sharedStart(lines(loaded), lines(woken))
  const [left, right] = [lines(loaded).slice(start), lines(woken).slice(start)]
  if (left.length + right.length === 0) return undefined
  const [onlyLeft, onlyRight] = [surplus(left, right), surplus(right, left)]
  const isReordered = onlyLeft.length + onlyRight.length === 0
  const from = Math.max(0, sharedStart(onlyLeft[0] ?? "", onlyRight[0] ?? "") - SHOWN_COLUMNS / 2)

  const show = (label: string, differing: ReadonlyArray<string>) => {
    const shown = differing
      .slice(0, SHOWN_LINES)
      .map((line, index) => (index === 0 && from > 0 ? `...${line.slice(from)}` : line).slice(0, SHOWN_COLUMNS))
    if (differing.length > SHOWN_LINES) shown.push(`and ${differing.length - SHOWN_LINES} more lines`)
    return (shown.length === 0 ? ["(nothing)"] : shown).map((line) => `${label} ${line}`)
  }
  return [
    ...show("after: ", lines(loaded).slice(0, start).slice(-1)),
    ...show("loaded:", isReordered ? left : onlyLeft),
    ...show("woken: ", isReordered ? right : onlyRight),
  ].join("\n")
}

/** The first line of `before` that `now` does not have in its place. It is `undefined` if `now` only adds to it. */
export const changeOfStart = (before: ReadonlyArray<Fact>, now: ReadonlyArray<Fact>): string | undefined => {
  const [old, fresh] = [lines(before), lines(now)]
  const at = sharedStart(old, fresh)
  if (at === old.length) return undefined
  return [`before: ${old[at]}`, `now:    ${fresh[at] ?? "(nothing)"}`]
    .map((line) => line.slice(0, SHOWN_COLUMNS))
    .join("\n")
}
