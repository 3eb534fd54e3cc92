/** Reads Claude Code's own files. They are small and local, so a synchronous read is the cheapest. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"

export const readText: (path: string) => Option.Option<string> = Option.liftThrowable((path: string) =>
  readFileSync(path, "utf8"),
)

/** A reader of JSON files of one shape. It gives nothing for a file that is absent, unreadable or of another shape. */
export const reader = <A>(schema: Schema.Codec<A, unknown>): ((path: string) => A | undefined) => {
  const decode = Schema.decodeUnknownOption(Schema.fromJsonString(schema))
  return (path) => Option.getOrUndefined(Option.flatMap(readText(path), (text) => decode(text)))
}

/** The paths in a folder. A folder that cannot be read has none. */
export const list = (folder: string): ReadonlyArray<string> =>
  Option.getOrElse(Option.liftThrowable(() => readdirSync(folder))(), () => []).map((name) => join(folder, name))
