import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Jsonc from "effect/encoding/Jsonc"
import * as Equal from "effect/Equal"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { invalid, type TorporError } from "../model/TorporError.ts"
import * as Config from "./Config.ts"
import * as FileChange from "./FileChange.ts"
import * as Keys from "./Keys.ts"

/** What a config file says. Reading never fails: whatever is wrong with the file, the mode is `off`. */
export interface Reading {
  readonly values: Config.Values
  /** The part of the file that is in force, with no defaults filled in. */
  readonly written: unknown
  /** What is wrong, in one line. It is `fatal` unless it lies under `idleUnload`, and then `values` are the defaults. */
  readonly problem?: { readonly message: string; readonly fatal: boolean }
}

export interface Options {
  /** Settings that win over the file's. A problem in the file still turns the mode off. */
  readonly overrides?: Config.Input | undefined
  /** Start on the defaults, with a warning, where the file has a fatal problem. */
  readonly lenient?: boolean
}

const IDLE_UNLOAD = ["executionConnections", "idleUnload"]
const OFF: Config.Input = { executionConnections: { idleUnload: { mode: "off" } } }

const merge = (base: unknown, over: unknown): unknown => {
  if (over === undefined) return base
  return Predicate.isObject(base) && Predicate.isObject(over) ? Record.union(base, over, merge) : over
}

const without = (value: unknown, [key, ...rest]: Keys.Path): unknown => {
  if (key === undefined || !Predicate.isObject(value)) return value
  return rest.length === 0 ? Record.remove(value, key) : { ...value, [key]: without(value[key], rest) }
}

const withOverrides = (base: unknown, ...overrides: ReadonlyArray<Config.Input | undefined>): Config.Values =>
  Result.getOrThrowWith(
    Keys.decode(overrides.reduce(merge, base)),
    (problems) => new Error(`Bad config overrides: ${summary(problems)}`),
  )

export const summary = (problems: ReadonlyArray<Keys.Problem>): string =>
  problems.map(({ message }) => message).join("; ")

export const isBlank = (text: string): boolean => Result.getOrUndefined(Jsonc.parse(`${text}\nnull`)) === null

/** JSON with comments, trailing commas and a byte-order mark. A file with no value sets nothing. */
export const parse = (text: string): Result.Result<unknown, string> =>
  Result.mapError(Jsonc.parse(isBlank(text) ? "{}" : text, { allowTrailingComma: true }), (_) => _.message)

/** The file's text. A file that is missing is empty. */
export const text = (file: string): Result.Result<string, string> => {
  try {
    return Result.succeed(readFileSync(file, "utf8"))
  } catch (error) {
    const isMissing = Predicate.hasProperty(error, "code") && error.code === "ENOENT"
    return isMissing ? Result.succeed("") : Result.fail(error instanceof Error ? error.message : String(error))
  }
}

const interpret = (file: string, parsed: Result.Result<unknown, string>, overrides?: Config.Input): Reading => {
  const fatal = (why: string): Reading => ({
    values: withOverrides({}, overrides, OFF),
    written: {},
    problem: { message: `${file}: ${why}.`, fatal: true },
  })
  if (Result.isFailure(parsed)) return fatal(parsed.failure)
  const decoded = Keys.decode(parsed.success)
  if (Result.isSuccess(decoded)) {
    return { values: overrides ? withOverrides(parsed.success, overrides) : decoded.success, written: parsed.success }
  }
  const problems = decoded.failure
  if (!problems.every(({ path }) => Keys.startsWith(path, IDLE_UNLOAD))) return fatal(summary(problems))
  const written = problems.reduce((rest, { path }) => without(rest, path.slice(0, 3)), parsed.success)
  return {
    values: withOverrides(written, overrides, OFF),
    written,
    problem: { message: `${file}: ${summary(problems)}. Unloading is off until that is fixed.`, fatal: false },
  }
}

export const read = (file: string, overrides?: Config.Input): Effect.Effect<Reading> =>
  Effect.sync(() => interpret(file, Result.flatMap(text(file), parse), overrides))

/** The settings of a file, kept current. When it breaks, unloading goes off and the rest stays as it was. */
export const layer = (file: string, options: Options = {}): Layer.Layer<Config.Config, TorporError> =>
  Layer.effect(
    Config.Config,
    Effect.gen(function* () {
      // Only bad overrides throw: a fault in the file is a `problem`.
      let last = yield* Effect.catchDefect(read(file, options.overrides), (error) =>
        invalid(error instanceof Error ? error.message : String(error)),
      )
      if (last.problem?.fatal && !options.lenient) return yield* invalid(last.problem.message)
      if (last.problem) yield* Effect.logWarning(last.problem.message)
      const config = yield* SubscriptionRef.make(last.values)

      const reload = Effect.gen(function* () {
        const next = yield* read(file, options.overrides)
        if (next.problem && next.problem.message !== last.problem?.message)
          yield* Effect.logWarning(next.problem.message)
        last = next
        const current = yield* SubscriptionRef.get(config)
        const values = next.problem?.fatal ? withOverrides(current, OFF) : next.values
        if (Equal.equals(values, current)) return
        yield* SubscriptionRef.set(config, values)
        yield* Effect.annotateLogs(Effect.logInfo("config changed"), {
          mode: values.executionConnections.idleUnload.mode,
        })
      })
      // Each read comes after the watch is set, so no change slips in between.
      yield* Effect.flatMap(FileChange.next(file), (changed) => Effect.andThen(reload, changed)).pipe(
        Effect.scoped,
        Effect.forever,
        Effect.catch(({ cause }) => Effect.logWarning(`Changes to ${file} need a restart: ${String(cause)}`)),
        Effect.forkScoped,
      )
      return config
    }),
  )
