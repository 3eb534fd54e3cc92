import * as Layer from "effect/Layer"
import * as Linux from "./Linux.ts"
import { ProcessTable } from "./ProcessTable.ts"

/** Process control for the machine that this runs on. */
export const layer: Layer.Layer<ProcessTable> = Layer.sync(ProcessTable, () => Linux.make())
