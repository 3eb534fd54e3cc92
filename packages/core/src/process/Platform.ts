import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as TorporError from "../model/TorporError.ts"
import * as Linux from "./Linux.ts"
import { ProcessTable } from "./ProcessTable.ts"
import * as System from "./System.ts"

const make = Effect.suspend(() => {
  if (process.platform === "darwin")
    return Effect.flatMap(
      Effect.promise(() => import("./Darwin.ts")),
      (_) => _.make(),
    )
  if (process.platform === "win32")
    return Effect.flatMap(
      Effect.promise(() => import("./Windows.ts")),
      (_) => _.make(),
    )
  return System.attempt("read /proc", () => Linux.make())
})

/** Process control for the machine that this runs on. */
export const layer: Layer.Layer<ProcessTable, TorporError.TorporError> = Layer.effect(
  ProcessTable,
  Effect.mapError(make, ({ message }) =>
    TorporError.make({ _tag: "Unavailable", detail: `This machine's processes cannot be seen: ${message}.` }),
  ),
)
