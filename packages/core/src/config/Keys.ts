/** The keys of `config.json`, as its schema has them, and what is wrong with a value for it. */
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as Struct from "effect/Struct"
import { distance } from "fastest-levenshtein"
import { Values } from "./Config.ts"

export type Path = ReadonlyArray<string>

export interface Problem {
  readonly path: Path
  /** A clause that names the key. */
  readonly message: string
}

export const File = Schema.Struct({ $schema: Schema.optionalKey(Schema.String), ...Values.fields })

export const startsWith = (path: Path, prefix: Path): boolean => prefix.every((key, index) => path[index] === key)

/** Every key, groups included. Where the user chooses the name, as under `agents`, it is `name`. */
export const all = (name: string, ast: SchemaAST.AST = Values.ast): ReadonlyArray<Path> => {
  if (!SchemaAST.isObjects(ast)) return []
  return [...ast.propertySignatures, ...ast.indexSignatures.map(({ type }) => ({ name, type }))].flatMap((child) =>
    [[], ...all(name, child.type)].map((rest) => [String(child.name), ...rest]),
  )
}

/** The key that was most likely meant: the closest name anywhere, and among equals one in the same group. */
export const unknown = (path: Path): Problem => {
  const last = (keys: Path) => keys.at(-1)?.toLowerCase() ?? ""
  const score = (known: Path) => {
    const edits = distance(last(known), last(path))
    const isSibling = known.length === path.length && startsWith(known, path.slice(0, -1))
    return (last(known).includes(last(path)) ? Math.min(edits, 2) : edits) + (isSibling ? 0 : 1.5)
  }
  const [nearest = []] = all(path[0] === "agents" ? (path[1] ?? "NAME") : "NAME").toSorted(
    (a, b) => score(a) - score(b),
  )
  return { path, message: `${path.join(".")} is not a setting (the nearest is ${nearest.join(".")})` }
}

const UNKNOWN = "unknown key"

const explain = SchemaIssue.makeFormatterStandardSchemaV1({
  leafHook: (issue) => (issue._tag === "UnexpectedKey" ? UNKNOWN : SchemaIssue.defaultLeafHook(issue)),
})

/** Validates strictly, fills in the defaults, and finds every problem. */
export const decode = (input: unknown): Result.Result<Values, ReadonlyArray<Problem>> =>
  Result.mapBoth(Schema.decodeUnknownResult(File)(input, { errors: "all", onExcessProperty: "error" }), {
    onSuccess: (file) => Struct.omit(file, ["$schema"]),
    onFailure: ({ issue }) =>
      explain(issue).issues.map(({ message, path: keys = [] }) => {
        const path = keys.map((key) => String(typeof key === "object" ? key.key : key))
        if (message === UNKNOWN) return unknown(path)
        return { path, message: `${path.join(".") || "the whole file"}: ${message.replace(/^Expected/, "expected")}` }
      }),
  })
