import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { Answer } from "./Reply.ts"
import type { DialectName, Reading } from "./Request.ts"

/** One model API: how to read its requests and write its replies. */
export interface Dialect {
  readonly name: DialectName
  /** Matches the paths, without their query, at which this API generates a reply. */
  readonly path: RegExp
  readonly read: (body: string, path: string) => Effect.Effect<Reading, Schema.SchemaError>
  /** The reply as one JSON document. */
  readonly whole: (answer: Answer, model: string) => object
  /** The reply as server-sent events. */
  readonly events: (answer: Answer, model: string) => ReadonlyArray<Event>
}

/** The data of an event, as JSON or as it stands. A `type` field also names the event. */
export type Event = string | { readonly type?: string; readonly [field: string]: unknown }
