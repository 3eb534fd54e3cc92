/** Reads JSON of unknown shape, where only a field or two matter and the rest is carried along. */
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

export const Fields = Schema.Record(Schema.String, Schema.Unknown)
export type Fields = typeof Fields.Type

/** The fields of an object. Anything else has none. */
export const fields = (value: unknown): Fields => (Predicate.isObject(value) ? value : {})

export const text = (value: unknown): string | undefined => (Predicate.isString(value) ? value : undefined)

/** The objects in a list. */
export const list = (value: unknown): ReadonlyArray<Fields> => (Array.isArray(value) ? value.map(fields) : [])
