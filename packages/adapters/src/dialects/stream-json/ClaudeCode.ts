/** The adapter for Claude Code: one process for each thread. */
import type { Adapter } from "@torpor/core/adapter/Adapter"
import type { Options } from "../../Agents.ts"
import * as Checkpoint from "./Checkpoint.ts"
import * as Connection from "./Connection.ts"
import { identify } from "../../agents/claude/Identity.ts"
import * as Spare from "./Spare.ts"

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  checkHistory: Checkpoint.check,
  accept: Checkpoint.accept,
  launch: (launch) => Connection.make(launch, (flag, listener) => Connection.spawn(command, launch, [flag], listener)),
  spare: (like) => Spare.make(command, like),
})
