import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type TorporError, unavailable } from "../model/TorporError.ts"
import * as Linux from "./Linux.ts"
import { ProcessError, ProcessTable } from "./ProcessTable.ts"
import * as SelfTest from "./SelfTest.ts"
import * as System from "./System.ts"

const onWindows = Effect.tryPromise({
  try: async () => (await import("./windows/Table.ts")).make(),
  catch: (error) => {
    const message = System.hasCode(error, "MODULE_NOT_FOUND")
      ? "Windows needs the package koffi, so install Torpor with its optional dependencies"
      : String(error)
    return new ProcessError({ message })
  },
})

const make = Effect.gen(function* () {
  if (process.platform === "darwin") return yield* (yield* Effect.promise(() => import("./Darwin.ts"))).make()
  if (process.platform === "win32") return yield* onWindows
  return yield* System.attempt("read /proc", () => Linux.make())
})

/** Process control through that table, with its self-test. A pass is remembered in the file, if one is given. */
export const layerOf = (
  makeTable: Effect.Effect<ProcessTable["Service"], ProcessError>,
  selfTestFile?: string,
): Layer.Layer<ProcessTable, TorporError> =>
  Layer.effect(
    ProcessTable,
    makeTable.pipe(
      Effect.mapError(({ message }) => unavailable(`This machine's processes cannot be seen: ${message}.`)),
      Effect.flatMap((table) => Effect.map(SelfTest.make(table, selfTestFile), (selfTest) => ({ ...table, selfTest }))),
    ),
  )

/** Process control for the machine that this runs on. */
export const layerWith = (selfTestFile: string): Layer.Layer<ProcessTable, TorporError> => layerOf(make, selfTestFile)

/** The same, for a host with no state folder. It runs a self-test of its own. */
export const layer: Layer.Layer<ProcessTable, TorporError> = layerOf(make)
