/** The adapter for Claude Code: one process for each thread. */
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Options } from "../../agents/Builtins.ts"
import { identify } from "../../agents/claude/Identity.ts"
import * as Checkpoint from "../../agents/claude/Checkpoint.ts"
import * as Connection from "./Connection.ts"
import { spawn } from "./Launch.ts"
import * as Spare from "./Spare.ts"

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  checkHistory: Checkpoint.check,
  accept: Checkpoint.accept,
  launch: (launch) => Connection.make(launch, (flag, listener) => spawn(command, launch, [flag], listener)),
  spare: (like) => Spare.make(command, like),
})
